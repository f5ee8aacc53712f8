# systemd.bash - the helpers of the cluster tests, acting on the Slurm that systemd runs here.
#
# A file that loads ../cluster/steps instead gets the usual throwaway clusters, inside the machine.

load ../cluster/steps

[[ -e /srv/tests ]] || { echo "run this file with scripts/vm" >&2 && exit 1; }
# shellcheck disable=SC2034 # The helpers use it.
CLUSTER_COMMAND=$DDP_SOURCE/tests/vm/cluster
