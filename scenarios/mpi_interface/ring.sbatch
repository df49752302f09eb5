#!/bin/bash
#SBATCH --ntasks=2
#SBATCH --time=1:00:00
export OMPI_MCA_pml=ob1 OMPI_MCA_plm_rsh_agent=false
mpirun python ring.py
