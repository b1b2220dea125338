# yaml-language-server: $schema=bench.schema.json
# Needs the Copilot CLI and its login, and is paid for: 20 agent runs, each with a judge.
description: Does a skill for terse output save tokens without losing quality?

options:
  runCount: 5
  stopEarly: true

variantDefaults:
  agent:
    type: copilot
    model: gpt-5.4

variants:
  - name: plain
  - name: caveman
    agent:
      skills: [examples/caveman]
    query: Use the caveman skill.

tasks:
  - name: durations
    query: |
      Write durations.py with parse_duration(text), which returns the seconds in a text such as "1h30m".
      A part is a whole number directly followed by d, h, m or s. Units come in that order, each at most once, and
      spaces may stand between and around the parts. Anything else, an empty text too, raises ValueError.
      Add unit tests. Use Python's standard library only.
    solution:
      copy: {durations.py: examples/solution/durations.py}
    measure:
      - type: shell
        name: Hidden tests pass
        command: python3 check_durations.py
        setup:
          copy: {check_durations.py: examples/hidden/check_durations.py}

  - name: ranges
    query: |
      Write ranges.py with summarize(numbers), which turns any iterable of integers into a text such as "1..3,5,7,8".
      The numbers are listed once each in rising order, and three or more in a row become first..last.
      No numbers give an empty text. Leave the argument unchanged.
      Add unit tests. Use Python's standard library only.
    solution:
      copy: {ranges.py: examples/solution/ranges.py}
    measure:
      - type: shell
        name: Hidden tests pass
        command: python3 check_ranges.py
        setup:
          copy: {check_ranges.py: examples/hidden/check_ranges.py}

measure:
  - type: judge
    provider: copilot
    model: gpt-5.4
    acceptanceCriteria:
      - The unit tests run, pass, and cover the edge cases that the request names.
      - The code is easy to follow, with clear names and nothing unused.
