# Written by `bootcamp ci`. Its settings are under `ci:` in book.yml.
name: bootcamp

on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# One night at a time, since each adds to the history.
concurrency: bootcamp-${{ github.event.number || 'nightly' }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install bootcamp
        run: |
          pip install .
      - run: bootcamp check --format github
      - name: Install what the lessons need
        if: github.event_name == 'pull_request'
        run: |
          sudo apt-get update
          for name in python3-pip python3-dev openmpi-bin libopenmpi-dev cuda-nsight-systems-13-0 gcc g++ gfortran gcc-offload-nvptx gdb make libtbb-dev curl; do
            sudo apt-get install --yes --no-install-recommends "$name" || echo "Going on without $name"
          done
          bootcamp containers
          pip install --requirement _build/containers/pytorch/requirements.txt
          pip install --requirement _build/containers/compilers/requirements.txt
      - name: Execute the lessons that changed, on their CPU tiers, and build the site
        if: github.event_name == 'pull_request'
        run: bootcamp build --edition attendee --changed "origin/${GITHUB_BASE_REF:-HEAD}"
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('_build/summary.md') != '' }}
        run: cat _build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Offer the site
        if: ${{ !cancelled() && hashFiles('_build/site/index.html') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: site
          overwrite: true
          path: _build/site

  nightly:
    # A pull request, and so any code from a fork, never starts this job.
    if: ${{ !cancelled() && (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') }}
    runs-on: ["self-hosted", "linux", "h100"]
    timeout-minutes: 240
    outputs:
      site: ${{ steps.site.outcome }}
      # GitHub refuses to publish if a run has two sites of one name, as it would after "Re-run failed jobs".
      artifact: pages-${{ github.run_attempt }}
    steps:
      - name: Require that the runner refuses pull requests
        if: ${{ !github.event.repository.private }}
        run: |
          if [ "${RUNNER_ENVIRONMENT:-}" = self-hosted ] && ! grep -qs "runner guard" "${ACTIONS_RUNNER_HOOK_JOB_STARTED:-/dev/null}"; then
            echo "::error::Anyone's pull request could run code on this runner. Install .github/runner-guard.sh, as it says."
            exit 1
          fi
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
          # This also fetches the branch that holds the history.
          fetch-depth: 0
      - name: Require a GPU
        run: nvidia-smi
      # Later steps wait for this one, or they could publish what an earlier job left on the runner.
      - name: Install bootcamp, and what the lessons need
        id: prepare
        run: |
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          pip install .
          bootcamp containers --build docker --engine-option=--pull
      - name: Examine the machine
        run: bootcamp doctor --container docker
      - name: Execute every lesson, with no cache
        id: execute
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
        run: |
          bootcamp build --force --edition attendee --require recorded --retries 1 --container docker
      - name: Write the job summary
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/summary.md') != '' }}
        run: cat _build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Upload this run for the history
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/history/runs/**') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: history-nightly-${{ github.run_attempt }}
          path: _build/history
      - name: Turn the runs into recordings, for the artifact
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
        run: bootcamp record
      - name: Upload the results
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/report.json') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: results
          overwrite: true
          path: |
            _build/junit.xml
            _build/report.json
            _build/summary.md
            labs/**/*.recording.json
            labs/*/reference.json
      - name: Upload the site, whose status page shows failures too
        id: site
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/site/index.html') != '' }}
        uses: actions/upload-pages-artifact@v4
        with:
          name: pages-${{ github.run_attempt }}
          path: _build/site

  nightly-apptainer:
    needs: nightly
    # A pull request, and so any code from a fork, never starts this job.
    if: ${{ !cancelled() && (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') }}
    runs-on: ["self-hosted", "linux", "h100"]
    timeout-minutes: 240
    steps:
      - name: Require that the runner refuses pull requests
        if: ${{ !github.event.repository.private }}
        run: |
          if [ "${RUNNER_ENVIRONMENT:-}" = self-hosted ] && ! grep -qs "runner guard" "${ACTIONS_RUNNER_HOOK_JOB_STARTED:-/dev/null}"; then
            echo "::error::Anyone's pull request could run code on this runner. Install .github/runner-guard.sh, as it says."
            exit 1
          fi
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
          # This also fetches the branch that holds the history.
          fetch-depth: 0
      - name: Require a GPU
        run: nvidia-smi
      # Later steps wait for this one, or they could publish what an earlier job left on the runner.
      - name: Install bootcamp, and what the lessons need
        id: prepare
        run: |
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          pip install .
          bootcamp containers --build apptainer --fakeroot
      - name: Examine the machine
        run: bootcamp doctor --container apptainer
      - name: Execute every lesson, with no cache
        id: execute
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
        run: |
          bootcamp run --force --edition attendee --require recorded --retries 1 --container apptainer
      - name: Write the job summary
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/summary.md') != '' }}
        run: cat _build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Upload this run for the history
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/history/runs/**') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: history-nightly-apptainer-${{ github.run_attempt }}
          path: _build/history
      - name: Upload the results
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/report.json') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: results-apptainer
          overwrite: true
          path: |
            _build/junit.xml
            _build/report.json
            _build/summary.md
      - name: Fetch the main job's results
        id: main
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/report.json') != '' }}
        continue-on-error: true
        uses: actions/download-artifact@v5
        with:
          name: results
          path: _build/main
      - name: Compare with them
        if: ${{ !cancelled() && steps.main.outcome == 'success' }}
        run: |
          bootcamp compare _build/main/_build/report.json _build/report.json > _build/comparison.txt || [ $? = 1 ]
          { echo; sed 's/^/    /' _build/comparison.txt; } | tee -a "$GITHUB_STEP_SUMMARY"

  nightly-nvidia-pytorch:
    needs: nightly
    # A pull request, and so any code from a fork, never starts this job.
    if: ${{ !cancelled() && (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') }}
    runs-on: ["self-hosted", "linux", "h100"]
    timeout-minutes: 240
    continue-on-error: true
    steps:
      - name: Require that the runner refuses pull requests
        if: ${{ !github.event.repository.private }}
        run: |
          if [ "${RUNNER_ENVIRONMENT:-}" = self-hosted ] && ! grep -qs "runner guard" "${ACTIONS_RUNNER_HOOK_JOB_STARTED:-/dev/null}"; then
            echo "::error::Anyone's pull request could run code on this runner. Install .github/runner-guard.sh, as it says."
            exit 1
          fi
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
          # This also fetches the branch that holds the history.
          fetch-depth: 0
      - name: Require a GPU
        run: nvidia-smi
      # Later steps wait for this one, or they could publish what an earlier job left on the runner.
      - name: Install bootcamp, and what the lessons need
        id: prepare
        continue-on-error: true
        run: |
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          pip install .
          docker pull nvcr.io/nvidia/pytorch:26.02-py3
      - name: Execute every lesson, with no cache
        id: execute
        continue-on-error: true
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
        run: |
          bootcamp run --force --edition attendee --require recorded --retries 1 --container docker --base nvcr.io/nvidia/pytorch:26.02-py3
      - name: Write the job summary
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/summary.md') != '' }}
        run: cat _build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Upload this run for the history
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/history/runs/**') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: history-nightly-nvidia-pytorch-${{ github.run_attempt }}
          path: _build/history
      - name: Upload the results
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/report.json') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: results-nvidia-pytorch
          overwrite: true
          path: |
            _build/junit.xml
            _build/report.json
            _build/summary.md
      - name: Fetch the main job's results
        id: main
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' && hashFiles('_build/report.json') != '' }}
        continue-on-error: true
        uses: actions/download-artifact@v5
        with:
          name: results
          path: _build/main
      - name: Compare with them
        if: ${{ !cancelled() && steps.main.outcome == 'success' }}
        run: |
          bootcamp compare _build/main/_build/report.json _build/report.json > _build/comparison.txt || [ $? = 1 ]
          { echo; sed 's/^/    /' _build/comparison.txt; } | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Report a failure, without failing the night
        if: ${{ !cancelled() && steps.execute.outcome != 'success' }}
        run: echo "::warning::The course does not pass in nightly-nvidia-pytorch"

  # Only this job may write to the repository, and it runs nothing but git.
  history:
    needs: ["nightly", "nightly-apptainer", "nightly-nvidia-pytorch"]
    if: ${{ !cancelled() && (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/download-artifact@v5
        with:
          pattern: history-*
          merge-multiple: true
          path: _build/history
      - name: Add tonight's runs to the branch bootcamp-history
        if: hashFiles('_build/history/runs/**') != ''
        run: |
          if git show-ref --quiet origin/bootcamp-history; then
            git switch --quiet --force-create bootcamp-history origin/bootcamp-history
          else
            git switch --quiet --orphan bootcamp-history
          fi
          cp -R _build/history/runs _build/history/software .
          git add runs software
          git -c user.name=bootcamp -c user.email=bootcamp@invalid commit --quiet --allow-empty --message "Add the runs of $(date -u +%F)"
          git push --quiet origin bootcamp-history

  publish:
    needs: nightly
    if: ${{ !cancelled() && needs.nightly.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
        with:
          artifact_name: ${{ needs.nightly.outputs.artifact }}
# `bootcamp ci` replaces this file only while it has this digest: ea084d9b670d9851
