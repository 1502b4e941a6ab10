# Each needs sbxrun on PATH. The command goes in `args`; see sbxrun-recipes(7).
# SBXRUN_HOOK has sbxrun refuse a hook with no command. Unlike an option, it does no harm to an older sbxrun.
- id: sbxrun
  name: sbxrun
  description: Run a checker on the changed files, in a sandbox with a throwaway copy of the project.
  entry: env SBXRUN_HOOK=sbxrun sbxrun --profile ci --workdir . --input-args
  language: system
  # Each run copies the whole tree.
  require_serial: true
- id: sbxrun-staged
  name: sbxrun (staged tree)
  description: Run a command in a sandbox, on a throwaway copy of what will be committed.
  entry: env SBXRUN_HOOK=sbxrun-staged sbxrun --profile ci --staged
  language: system
  pass_filenames: false
  always_run: true
- id: sbxrun-fix
  name: sbxrun (fix files)
  description: Run a formatter in a sandbox, and write the files that it changed back to the work tree.
  entry: env SBXRUN_HOOK=sbxrun-fix sbxrun --profile ci --workdir . --apply --input-args
  language: system
  # Each run copies the whole tree.
  require_serial: true
