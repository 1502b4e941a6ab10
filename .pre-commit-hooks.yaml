# Both need sbxrun on PATH. The command goes in `args`; see sbxrun-recipes(7).
- id: sbxrun
  name: sbxrun
  description: Run a checker in a sandbox that holds only the changed files.
  entry: sbxrun --profile ci --input-args
  language: system
- id: sbxrun-staged
  name: sbxrun (staged tree)
  description: Run a command in a sandbox, on a throwaway copy of what will be committed.
  entry: sbxrun --profile ci --staged
  language: system
  pass_filenames: false
