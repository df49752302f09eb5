import sys

import emcee
import numpy

STEPS, WALKERS = 40, 16
numpy.random.seed(1)
data = numpy.random.normal(3, 1, 400_000)
backend = emcee.backends.HDFBackend("chain.h5")
done = backend.iteration if sys.argv[1] == "resume" and backend.initialized else 0
if not done:
    backend.reset(WALKERS, 1)


def log_probability(mean):
    return -numpy.log(numpy.cosh(data - mean)).sum()


sampler = emcee.EnsembleSampler(WALKERS, 1, log_probability, backend=backend)
sampler.run_mcmc(None if done else numpy.random.normal(3, 0.01, (WALKERS, 1)), STEPS - done)
with open("answer.txt", "w") as file:
    print(sampler.get_chain().shape, sampler.get_chain().mean(), file=file)
