case ${DRY_RUN:-false} in
    true | 1 | yes) echo "would prune" ;;
    false | 0 | no) touch ~/pruned && echo "pruned" ;;
    *) echo "DRY_RUN is not a boolean" >&2 && exit 2 ;;
esac
