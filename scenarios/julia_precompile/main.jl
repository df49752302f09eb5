println("heap size hint: ", Base.JLOptions().heap_size_hint, ", arguments: ", ARGS)
flush(stdout)

using Solver

println("result: ", Solver.solve(100))
