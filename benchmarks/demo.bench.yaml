# yaml-language-server: $schema=bench.schema.json
description: >-
  A demo with no model: the agent is a script that guesses between prepared edits, and real tests score
  what it writes. Does an AGENTS.md that says to run the tests help it?

options:
  runCount: 8
  sandbox: auto

variantDefaults:
  agent:
    type: command
    model: none (scripted)
    cmd: python3
    args: [demo/scripted_agent.py, "{repeat}"]
  setup:
    copy:
      .: demo/project

variants:
  - name: no-instructions
  - name: with-agents-md
    setup:
      copy:
        AGENTS.md: demo/instructions.md

measure:
  - {type: rule, name: runs the tests, ran: 'examples\.py'}

tasks:
  - name: median
    query: Implement median in stats.py.
    solution:
      copy: {stats.py: demo/solution/stats.py}
    measure:
      - type: shell
        name: Hidden tests pass
        command: python3 hidden_tests.py MedianTest
        junit: report.xml
        setup:
          copy: {hidden_tests.py: demo/hidden/hidden_tests.py}

  - name: mode
    query: Implement mode in stats.py.
    solution:
      copy: {stats.py: demo/solution/stats.py}
    measure:
      - type: shell
        name: Hidden tests pass
        command: python3 hidden_tests.py ModeTest
        junit: report.xml
        setup:
          copy: {hidden_tests.py: demo/hidden/hidden_tests.py}
