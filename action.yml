name: loopscore
description: Says whether a pull request makes your coding agent better or worse, paying only for what it changed.

inputs:
  benchmarks:
    description: Paths, names or globs of benchmark files, one to a line or separated by commas.
    required: true
  variants:
    description: Only these variants, as names or globs, one to a line or separated by commas.
    default: ""
  against:
    description: The git ref to compare with, or `none` to compare the variants with each other. By default, a pull request's base.
    default: ""
  fail-on:
    description: Fail the job when the verdict is `worse`, or when it is `unproven`.
    default: ""
  max-cost:
    description: The most dollars to spend, over all benchmarks and both sides. Shards get equal parts.
    default: ""
  rerun:
    description: Also redo runs that are `stale` (another version of the CLI made them) or `failed`, or `none`.
    default: stale
  shard:
    description: "`I/N` does one part of the runs. `merge` starts no agent, and reports on the shards of this workflow run."
    default: ""
  sandbox:
    description: "`required`, `auto` or `off`, in place of each benchmark's `options.sandbox`."
    default: ""
  keep-days:
    description: Runs that no report has shown for this many days are left out of the archive.
    default: "30"
  copilot-job-token:
    description: "Whether Copilot gets the job's token to log in with. The job then needs `copilot-requests: write`."
    default: "false"
  comment:
    description: Whether to comment on the pull request.
    default: "true"
  working-directory:
    description: The folder that the paths start from.
    default: .
  github-token:
    description: Fetches the base and earlier results, and comments. No agent gets it.
    default: ${{ github.token }}

outputs:
  verdict:
    description: The weakest verdict of the benchmarks. Empty in a shard.
    value: ${{ steps.publish.outputs.verdict }}
  cost:
    description: The dollars spent on agents and judges. Empty if any part is unknown.
    value: ${{ steps.publish.outputs.cost }}
  summary:
    description: The path of each benchmark's summary.json, one to a line.
    value: ${{ steps.publish.outputs.summary }}

# Python runs with -I, so that no file of the pull request is imported into a step that has the token.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install loopscore
      id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: bash "$GITHUB_ACTION_PATH/loopscore/github/install.sh" "$PYTHON"

    # The checkout belongs to the runner's user, and git refuses it to the container's.
    - name: Trust the checkout
      if: job.container.id
      shell: bash
      run: git config --global --add safe.directory "$GITHUB_WORKSPACE"

    - name: Check the inputs and fetch the base
      id: job
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LOOPSCORE_PYTHON: ${{ steps.install.outputs.python }}
        LOOPSCORE_INPUTS: ${{ toJSON(inputs) }}
        LOOPSCORE_JOB_TOKEN: ${{ github.token }}
      run: exec "$LOOPSCORE_PYTHON" -I -m loopscore.github prepare

    - name: Set up the sandbox
      if: >-
        steps.job.outputs.needs_sandbox == 'true'
        && ((runner.environment == 'github-hosted' && runner.os == 'Linux') || job.container.id)
      continue-on-error: true # a benchmark that needs it says so itself
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/loopscore/github/sandbox.sh"

    # A restore gives one cache, and each of these three may have runs that the others lack.
    - name: Restore this job's results
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.job.outputs.archives }}
        key: ${{ steps.job.outputs.own }}.${{ steps.job.outputs.attempt }}
        restore-keys: |
          ${{ steps.job.outputs.own }}.
          ${{ steps.job.outputs.any_own }}

    - name: Restore the merged shards' results
      if: steps.job.outputs.whole != steps.job.outputs.own
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.job.outputs.archives }}
        key: ${{ steps.job.outputs.whole }}.${{ steps.job.outputs.attempt }}
        restore-keys: ${{ steps.job.outputs.whole }}.

    - name: Restore the base branch's results
      if: steps.job.outputs.base != steps.job.outputs.whole
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.job.outputs.archives }}
        key: ${{ steps.job.outputs.base }}.${{ steps.job.outputs.attempt }}
        restore-keys: |
          ${{ steps.job.outputs.base }}.
          ${{ steps.job.outputs.any_base }}

    - name: Download the results of this workflow run
      if: inputs.shard == 'merge' || github.run_attempt != '1'
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ steps.job.outputs.shards }}
        path: ${{ steps.job.outputs.archives }}
        merge-multiple: true

    - name: Merge earlier results
      id: restore
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LOOPSCORE_PYTHON: ${{ steps.install.outputs.python }}
        GH_TOKEN: ${{ inputs.github-token }}
      run: exec "$LOOPSCORE_PYTHON" -I -m loopscore.github restore

    # Without exec, a cancel would stop at the shell.
    - name: Run the benchmarks
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LOOPSCORE_PYTHON: ${{ steps.install.outputs.python }}
        LOOPSCORE_COPILOT_TOKEN: ${{ inputs.copilot-job-token == 'true' && github.token || '' }}
      run: exec "$LOOPSCORE_PYTHON" -I -u -m loopscore.github run

    # After a failed restore, the newest cache would be one that lacks the earlier runs.
    - name: Pack the results
      id: pack
      if: always() && steps.restore.outcome == 'success'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LOOPSCORE_PYTHON: ${{ steps.install.outputs.python }}
      run: exec "$LOOPSCORE_PYTHON" -I -m loopscore.github pack

    - name: Cache the results
      if: always() && steps.pack.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.job.outputs.archives }}
        key: ${{ steps.job.outputs.own }}.${{ steps.job.outputs.attempt }}

    # What this overwrites is an earlier attempt's upload, which was merged in above.
    - name: Upload the results
      if: always() && steps.pack.outcome == 'success'
      continue-on-error: true
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.job.outputs.own }}
        path: ${{ steps.job.outputs.archives }}
        overwrite: true

    - name: Upload the reports
      id: reports
      if: always() && steps.restore.outcome == 'success' && steps.job.outputs.own == steps.job.outputs.whole
      continue-on-error: true
      uses: actions/upload-artifact@v7
      with:
        name: loopscore-reports-${{ steps.job.outputs.subject }}
        path: ${{ steps.job.outputs.reports }}
        if-no-files-found: ignore
        overwrite: true

    - name: Write the job summary and comment
      id: publish
      if: always() && steps.job.outcome == 'success'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LOOPSCORE_PYTHON: ${{ steps.install.outputs.python }}
        LOOPSCORE_REPORT_URL: ${{ steps.reports.outputs.artifact-url }}
        GH_TOKEN: ${{ inputs.github-token }}
      run: exec "$LOOPSCORE_PYTHON" -I -m loopscore.github publish
