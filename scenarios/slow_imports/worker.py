import faulthandler
import importlib

faulthandler.dump_traceback_later(20, exit=True)  # the time that a worker has to report for duty
networkx = importlib.import_module("networkx")
faulthandler.cancel_dump_traceback_later()
print("edges:", networkx.complete_graph(5).size())
