<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="{{ summary.benchmark }}">
{% for variant in summary.variants %}
  <testsuite name="{{ variant.name }}" tests="{{ variant.runs + variant.errors + variant.pending }}" failures="{{ variant.runs - variant.passed }}" errors="{{ variant.errors }}" skipped="{{ variant.pending }}">
    <properties>
{% for found in summary.comparisons if found.variant == variant.name %}
      <property name="{{ found.metric }}" value="{{ found.verdict }} against {{ found.baseline }}: {{ wording.difference(found, found.metric) }} ({{ wording.interval(found, found.metric) }})"/>
{% endfor %}
    </properties>
{% for run in summary.runs if run.variant == variant.name and run.status != "skipped" %}
    <testcase classname="{{ summary.benchmark }}.{{ run.variant }}" name="{{ run.task }} ({{ run.repeat }})"{% if run.seconds is not none %} time="{{ '%.3f' % run.seconds }}"{% endif %}>
{% if run.status in ("error", "pending") %}
      <{{ "error" if run.status == "error" else "skipped" }} message="{{ run.message or run.status }}"/>
{% elif not run.passed %}
      <failure type="{{ run.status }}" message="{{ run.message or 'Not met: ' + run.failed_measures | join(', ') if run.message or run.failed_measures else run.status }}">{{ run.dir or "" }}</failure>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
