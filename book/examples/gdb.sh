gdb -ex 'set detach-on-fork off' -ex 'set schedule-multiple on' -ex "break $FUNCTION" -ex run --args "$BINARY" --exact "$TEST" --nocapture
