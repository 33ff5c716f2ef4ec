# What a training pod runs: train, then prune. The Job retries any exit code but these:
#   0  the new model was published
#   3  it failed the promotion check, as it would again
#   4  it was published, but old versions could not be pruned
# With arguments, which k8s/run gives it, it runs that whyrec command instead.
set -ef
[ $# = 0 ] || exec whyrec "$@" --artifacts "$ARTIFACTS"

# torchrun turns every failure into exit code 1, so a refusal gets past it as a file.
export REFUSED="$(mktemp -d)/refused"
$LAUNCHER sh -c '"$@"; status=$?; [ $status != 3 ] && exit $status; touch "$REFUSED"' - \
    whyrec train "$DATA" --out "$ARTIFACTS" --config "${CONFIG:-/config/train.toml}" \
    --device "$DEVICE" $TRAIN_FLAGS

status=0
if [ "${JOB_COMPLETION_INDEX:-0}" = 0 ]; then
    whyrec versions prune --artifacts "$ARTIFACTS" --keep "$KEEP_VERSIONS" || status=4
fi
[ ! -e "$REFUSED" ] || status=3
exit $status
