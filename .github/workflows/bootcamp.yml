# Written by `bootcamp ci`. Its settings are under `ci:` in book.yml.
name: bootcamp

on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install bootcamp
        run: |
          pip install .
      - run: bootcamp render
      - run: bootcamp check --format github

  nightly:
    # A pull request, and so any code from a fork, never starts this job.
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ["self-hosted", "linux", "h100"]
    timeout-minutes: 240
    concurrency: bootcamp-nightly
    outputs:
      site: ${{ steps.site.outcome }}
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
      - name: Require a GPU
        run: nvidia-smi
      - name: Install bootcamp
        run: |
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          pip install .
      - name: Build the images
        id: prepare
        run: bootcamp containers --build docker --engine-option=--pull
      - name: Examine the machine
        run: bootcamp doctor --container docker
      - name: Execute every lesson, with no cache
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
        run: bootcamp build --force --edition attendee --require recorded --container docker
      - name: Turn the runs into recordings, for the artifact
        if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
        run: bootcamp record
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('_build/summary.md') != '' }}
        run: cat _build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Upload the reports and the recordings
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: |
            _build/junit.xml
            _build/report.json
            _build/summary.md
            labs/**/*.recording.json
            labs/*/reference.json
      - name: Upload the site, whose status page shows failures too
        id: site
        if: ${{ !cancelled() && hashFiles('_build/site/index.html') != '' }}
        uses: actions/upload-pages-artifact@v4
        with:
          path: _build/site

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
