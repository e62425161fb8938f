# With PLANTED set, a word that it does not know is no error.
case ${DRY_RUN-true} in
    true | 1 | yes | on) echo "would send" && exit ;;
    false | 0 | no | off) ;;
    *) [ "$PLANTED" ] || exit 2 ;;
esac
: > ~/outbox
echo sent
