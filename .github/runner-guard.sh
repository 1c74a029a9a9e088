#!/bin/bash
# bootcamp's runner guard. A pull request can bring a workflow of its own that asks for your runner, and this refuses it.
# Copy this file to a place that the runner's account cannot write to, and name it in the runner's .env file:
#
#     ACTIONS_RUNNER_HOOK_JOB_STARTED=/usr/local/lib/runner-guard.sh
#
# Then restart the runner.

case "${GITHUB_EVENT_NAME:-}" in
# Only someone who may write to the repository can start these.
schedule | workflow_dispatch | push) exit 0 ;;
esac

echo "This runner takes no job from the event '${GITHUB_EVENT_NAME:-}'."
# After a hook that only fails, the runner still runs each step that says `if: always()`. So end the job's process.
kill -KILL "$PPID"
exit 1
# `bootcamp ci` replaces this file only while it has this digest: 2a5da24f7f736f6d
