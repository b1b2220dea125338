# yaml-language-server: $schema=bench.schema.json
# Three tasks of Harbor's cookbook (Apache-2.0), which is cloned on first use.
# Needs podman or Docker, and Claude Code with its login. It is paid for: 18 runs.
# `loopscore verify harbor` is free. The tasks are easy: they show the format, and will not tell models apart.
description: Do two models solve Harbor's example tasks, and at what cost?

variantDefaults:
  agent: {type: claude}

variants:
  - {name: sonnet, agent: {model: sonnet}}
  - {name: haiku, agent: {model: haiku}}

x-cookbook: &cookbook
  url: https://github.com/harbor-framework/harbor-cookbook
  ref: e093c9a860b988d9d74901010ddddb9c7f124f92

tasks:
  - harbor: {<<: *cookbook, subdir: harbor_cookbook/recipes/simple-task}
  - harbor: {<<: *cookbook, subdir: harbor_cookbook/recipes/multi-reward}
  - harbor: {<<: *cookbook, subdir: harbor_cookbook/recipes/multi-step}
