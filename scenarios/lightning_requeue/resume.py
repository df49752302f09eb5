from model import Line, trainer

trainer().fit(Line(), ckpt_path="last")
