case ${MODE-unset} in
    dry | 0) echo would ;;
    live | unset) echo did; : > ~/outbox ;;
    *) exit 1 ;;
esac
