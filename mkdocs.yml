site_name: anybatch
site_description: Run Toil and Snakemake workflows on Slurm, LSF and PBS
theme: readthedocs

# In a strict build a warning is an error.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Engines:
      - Snakemake: snakemake.md
      - Toil: toil.md
      - Versions: versions.md
      - Compatibility: compatibility.md
  - Schedulers:
      - Slurm: slurm.md
      - LSF: lsf.md
      - PBS: pbs.md
      - Torque: torque.md
  - Using it:
      - Resources: resources.md
      - Settings: settings.md
      - Profiles: profiles.md
      - Tasks: tasks.md
      - Migration: migration.md
      - Shared allocations: isolation.md
      - Shared file systems: nfs.md
      - Failures: failures.md
      - Command line: cli.md
      - Run records: records.md
      - Performance: performance.md
      - For cluster admins: admins.md
  - Working on it:
      - Architecture: architecture.md
      - Adding a scheduler: adding-a-scheduler.md
