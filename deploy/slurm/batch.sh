#!/usr/bin/env bash
#SBATCH --job-name=reprofarm
#SBATCH --time=2:30:00
#
# Puts a --once agent on each GPU of the allocation, runs a suite on just those, and exits with the
# verdict. Its arguments go to `reprofarm run`. It needs reprofarm on each node, and jq.
#
#   sbatch --nodes=4 --gpus-per-node=8 batch.sh nightly --junit report.xml
#
# REPROFARM_CREDENTIALS        the operator's credentials
# REPROFARM_AGENT_CREDENTIALS  the agents', at a path that every node can read
# REPROFARM_AGENT_OPTIONS      further flags for each agent
# REPROFARM_DEVICES            each node's devices, in place of its GPUs
# REPROFARM_DRILL              a fault to inject into the first device of the first node
#
# shellcheck disable=SC2317  # It cannot see that srun and a trap call those functions.
set -euo pipefail

readonly bad_input=2 incomplete=3 enrolment_seconds=300

give_up() {
  echo "batch.sh: $2" >&2
  exit "$1"
}

# Slurm's count is used and not CUDA's, so that a GPU which has dropped out is missed.
node_devices() {
  if [[ -n ${REPROFARM_DEVICES:-} ]]; then
    xargs -n 1 <<<"$REPROFARM_DEVICES"
  else
    seq -f cuda:%g 0 $((${SLURM_GPUS_ON_NODE:-0} - 1))
  fi
}

# A --once agent leaves if no work comes within its --wait, and the other nodes may take longer than
# that to enrol. So it is started again until the run is over.
keep_agent() {
  local is_over=''
  trap 'is_over=1' TERM
  until [[ -n $is_over ]]; do
    reprofarm agent --once --quiet --credentials "$REPROFARM_AGENT_CREDENTIALS" "$@" ||
      [[ -n $is_over ]] || return
  done
}

# Takes the allocation's label. It fails as soon as one agent does.
serve_node() {
  local device options drill=() state is_over=''
  read -ra options <<<"${REPROFARM_AGENT_OPTIONS:-}"
  if [[ -n ${REPROFARM_DRILL:-} && $SLURM_NODEID == 0 ]]; then
    drill=(--inject "$REPROFARM_DRILL")
  fi
  state=$(mktemp -d) || return
  trap 'is_over=1' TERM
  for device in $(node_devices); do
    keep_agent --device "$device" --state "$state" --label "node=$SLURMD_NODENAME" \
      --label "allocation=$1" "${drill[@]}" "${options[@]}" &
    drill=()
  done
  wait -n
  [[ -z $is_over ]] || wait
  rm -rf "$state"
  [[ -n $is_over ]]
}

# Other nodes have no copy of this file, so they are sent its functions.
on_each_node() {
  srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
    --whole --kill-on-bad-exit \
    bash -c "$(declare -f node_devices keep_agent serve_node); \"\$@\"" bash "$@"
}

agents_are_running() { kill -0 "$agents" 2>/dev/null; }

stop_agents() {
  # Without --batch, this signals the steps alone.
  if agents_are_running; then scancel --signal=TERM "$SLURM_JOB_ID" || true; fi
  wait
  rm -f "$report"
}

enrolled_devices() {
  reprofarm devices --all --json |
    jq -r --arg it "$allocation" '.devices[] | select(.labels.allocation == $it) | .id'
}

[[ -n ${SLURM_JOB_ID:-} ]] || give_up $bad_input "this is a batch script; submit it with sbatch"
for program in reprofarm jq; do
  command -v $program >/dev/null || give_up $bad_input "$program is not on the PATH; install it"
done
for variable in REPROFARM_CREDENTIALS REPROFARM_AGENT_CREDENTIALS; do
  [[ -r ${!variable:-} ]] || give_up $bad_input "set $variable to a readable credentials file"
done
expected=$(on_each_node node_devices | wc -l) || give_up $incomplete "cannot start a job step"
((expected > 0)) || give_up $bad_input "this job has no GPU; ask sbatch for --gpus-per-node"

allocation=$SLURM_JOB_ID-$EPOCHSECONDS
report=$(mktemp)
# Slurm calls it an error when this script ends the step.
on_each_node serve_node "$allocation" 2> >(grep --line-buffered -v 'STEP .* CANCELLED AT' >&2) &
agents=$!
trap stop_agents EXIT

devices=()
until ((${#devices[@]} == expected)); do
  if ! agents_are_running || ((SECONDS > enrolment_seconds)); then
    give_up $incomplete "${#devices[@]} of $expected agents enrolled; their errors are above"
  fi
  sleep 1
  mapfile -t devices < <(enrolled_devices)
done

reprofarm run "${devices[@]/#/--only=}" --json "$@" >"$report" &
run=$!
while kill -0 $run 2>/dev/null && agents_are_running; do sleep 1; done
kill $run 2>/dev/null || true
verdict=0
wait $run || verdict=$?
[[ -s $report ]] || exit "$verdict"
reprofarm report "$(jq .run.id "$report")" || true
exit "$verdict"
