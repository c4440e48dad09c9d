#!/bin/sh
# Slurm gives each task of a step the real job id. This gives it the one that its job goes by.
echo "export SLURM_JOB_ID=$ANYBATCH_ID_ALIAS"
echo "export SLURM_JOBID=$ANYBATCH_ID_ALIAS"
