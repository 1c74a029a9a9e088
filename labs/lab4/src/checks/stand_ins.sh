# shellcheck shell=bash
# Stand-ins for a job on gpu017 and gpu018. They start nothing, and note in $SEEN what they were asked.

scontrol() {
    # The real one takes any other word for the name of a host.
    if [[ ${3-$SLURM_JOB_NODELIST} == "$SLURM_JOB_NODELIST" ]]; then printf '%s\n' gpu017 gpu018; else echo "$3"; fi
}
hostname() { echo "$SLURMD_NODENAME"; }
module() { :; }
nvidia-smi() { :; }
torchrun() { printf '%s\0' "$SLURMD_NODENAME" "$@" >"$(mktemp "$SEEN/torchrun.XXXXXX")"; }
python() { if [[ ${1-} == -m && ${2-} == torch.distributed.run ]]; then torchrun "${@:3}"; fi; }
python3() { python "$@"; }

srun() {
    local options="" nodes=(0 1) node
    while [[ ${1-} == -* ]]; do
        options+=" $1"
        [[ $1 =~ ^(-[cnNw]|--(cpus-per-task|nodes|ntasks|ntasks-per-node|nodelist|gpus-per-node))$ ]] && shift && options+="=$1"
        shift
    done
    [[ "$options " =~ \ (-[nN]=?|--(nodes|ntasks)=)1\  ]] && nodes=(0)
    echo "$options" >>"$SEEN/srun"
    for node in "${nodes[@]}"; do
        SLURM_NODEID=$node SLURM_PROCID=$node SLURMD_NODENAME=gpu01$((7 + node)) "$@" || return
    done
}
