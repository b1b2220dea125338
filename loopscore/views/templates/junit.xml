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
{% if not run.passed %}
{% set element = {"error": "error", "pending": "skipped"}.get(run.status, "failure") %}
{% set reason = failures.reason(run) %}
      <{{ element }}{% if element == "failure" %} type="{{ run.status }}"{% endif %} message="{{ reason }}">{{ [
        reason,
        failures.failure(run),
        run.causes and "Causes: " ~ run.causes | join(", "),
        run.dir and "Stored in " ~ run.dir,
      ] | select | join("\n\n") }}</{{ element }}>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
