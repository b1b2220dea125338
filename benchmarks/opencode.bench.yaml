# yaml-language-server: $schema=bench.schema.json
# Needs OpenCode and a login for the model's provider, and is paid for: 10 agent runs, each with a judge.
# `opencode models` lists the models that you can use.
description: Is high reasoning effort worth its price in OpenCode?

options:
  runCount: 5
  stopEarly: true

variantDefaults:
  agent:
    type: opencode
    model: github-copilot/gpt-5.4

variants:
  - name: low-effort
    agent:
      options: {variant: low}
  - name: high-effort
    agent:
      options: {variant: high}

tasks:
  - name: notes
    setup:
      files:
        requirements.md: |
          Write notes.py, a command-line notebook, with Python's standard library only.

          - `notes.py add TEXT` stores a note and prints just its number. Numbers start at 1 and are never used again.
          - `notes.py list` prints a line `NUMBER: TEXT` for each note, oldest first, and nothing else.
          - `notes.py remove NUMBER` deletes a note. An unknown number gives a message on stderr and exit code 1.

          The notes are kept in a file in the current directory. Describe the commands in README.md.
    query: Build what requirements.md describes.
    solution:
      copy: {notes.py: examples/solution/notes.py}

measure:
  - type: shell
    name: Hidden tests pass
    command: python3 check_notes.py
    setup:
      copy: {check_notes.py: examples/hidden/check_notes.py}
  - type: judge
    provider: opencode
    model: github-copilot/gpt-5.4
    acceptanceCriteria:
      - README.md describes all three commands, and its examples work.
      - A missing or malformed argument gives a helpful message, not a traceback.
