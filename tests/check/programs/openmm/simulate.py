import os
import sys

import openmm
from openmm import app, unit

STEPS, SIDE = 2400, 6
system, force = openmm.System(), openmm.NonbondedForce()
for _ in range(SIDE**3):
    system.addParticle(39.9)
    force.addParticle(0, 0.34, 0.99)
system.addForce(force)
platform = openmm.Platform.getPlatformByName("Reference")
simulation = app.Simulation(app.Topology(), system, openmm.VerletIntegrator(0.004), platform)
grid = [0.39 * n for n in range(SIDE)]
simulation.context.setPositions([(x, y, z) for x in grid for y in grid for z in grid])
if sys.argv[1] == "resume" and os.path.exists("state.chk"):
    simulation.loadCheckpoint("state.chk")
simulation.reporters.append(app.CheckpointReporter("state.chk", 400))
simulation.reporters.append(app.StateDataReporter("data.csv", 100, step=True, totalEnergy=True))
simulation.step(STEPS - simulation.currentStep)
energy = simulation.context.getState(getEnergy=True).getPotentialEnergy()
with open("answer.txt", "w") as file:
    print(energy.value_in_unit(unit.kilojoule_per_mole), file=file)
