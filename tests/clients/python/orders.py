"""Makes each kind of gRPC call to the server that the first argument names."""
import queue
import sys

import grpc

channel = grpc.insecure_channel(sys.argv[1])
print("get", channel.unary_unary("/shop.Orders/Get")(b"\x08\x07\x12\x06secret"))
print("watch", list(channel.unary_stream("/shop.Orders/Watch")(b"")))
print("import", channel.stream_unary("/shop.Orders/Import")(iter([b"a", b"b", b"c"])))

questions = queue.Queue()
answers = channel.stream_stream("/shop.Orders/Chat")(iter(questions.get, None))
for question in [b"a", b"b"]:
    questions.put(question)
    print("chat", next(answers))
questions.put(None)
assert list(answers) == []

try:
    channel.unary_unary("/shop.Orders/Cancel")(b"")
except grpc.RpcError as error:
    print(error.code().name, error.details(), dict(error.trailing_metadata()))
print("went on")
