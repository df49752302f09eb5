import os
import sys

import openmm
from openmm import app

STEPS, SIDE = 500_000_000, 5
system, force = openmm.System(), openmm.NonbondedForce()
for _ in range(SIDE**3):
    system.addParticle(39.9)
    force.addParticle(0, 0.34, 0.99)
system.addForce(force)
platform = openmm.Platform.getPlatformByName("Reference")
simulation = app.Simulation(app.Topology(), system, openmm.VerletIntegrator(0.004), platform)
grid = [0.39 * n for n in range(SIDE)]
simulation.context.setPositions([(x, y, z) for x in grid for y in grid for z in grid])
if os.path.exists("state.chk"):
    simulation.loadCheckpoint("state.chk")
simulation.reporters.append(app.StateDataReporter(sys.stdout, 1000, step=True, totalEnergy=True))
simulation.reporters.append(app.CheckpointReporter("state.chk", 5000))
simulation.step(STEPS - simulation.currentStep)
