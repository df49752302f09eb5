from model import Line, trainer

trainer().fit(Line())
