//! `../rust.rs` runs those in the module `fails` one by one, and all the others together.

#[path = "../../../book/examples/apis/rust.rs"]
mod book;
mod clients;

use std::time::Duration;

use dry_test::{Dry, Response, dry_test};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Code;
use tungstenite::Message;

use self::clients::{Order, OrderId, Orders, feed};

#[dry_test]
#[tokio::test]
async fn both_sides_of_a_call_take_turns_and_it_may_stay_open(dry: Dry) {
    let echo = |request: &dry_test::Request| {
        let order = Order { id: request.protobuf::<OrderId>().id, state: "seen".into() };
        Response::stream().send_protobuf(order)
    };
    dry.http().expect("POST /shop.Orders/Chat").times(3).reply_with(echo);
    let (ids, queue) = tokio::sync::mpsc::unbounded_channel();
    // This waits for the reply's headers before any message is sent.
    let mut orders = Orders::connect().await.chat(UnboundedReceiverStream::new(queue)).await;
    for id in [1, 1, 2] {
        ids.send(OrderId { id }).unwrap();
        assert_eq!(orders.message().await.unwrap().unwrap().id, id);
    }
    std::mem::forget((ids, orders));
}

#[dry_test]
#[tokio::test]
async fn a_call_can_fail_in_each_way(dry: Dry) {
    let refusal = Response::new(200).grpc_status(7, "100% nö").trailer("retry", "never");
    let rule = dry.http().expect("POST /shop.Orders/Get");
    drop(rule.reply(refusal).reply(503).reply(Response::drop_connection()).reply(200));
    let mut orders = Orders::connect().await;
    let status = orders.get(1).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::PermissionDenied, "100% nö"));
    assert_eq!(status.metadata().get("retry").unwrap(), "never");
    assert_eq!(orders.get(1).await.unwrap_err().code(), Code::Unavailable);
    assert!(orders.get(1).await.unwrap_err().message().contains("error"));
    assert_eq!(orders.get(1).await.unwrap(), Order::default());
}

#[dry_test]
fn messages_of_every_length_travel_both_ways(dry: Dry) {
    dry.http().stub("GET wss://feed.test/live");
    let sent = dry.http().expect("SEND /live").times(5);
    let sent = sent.reply_with(|request| Response::new(200).bytes(request.body()));
    let mut socket = feed();
    for length in [0, 125, 126, 65_535, 65_536] {
        let message = Message::binary(vec![0xff; length]);
        socket.send(message.clone()).unwrap();
        assert_eq!(socket.read().unwrap(), message);
    }
    socket.close(None).unwrap();
    assert!(socket.read().unwrap().is_close());
    assert_eq!(sent.wait_for(5, Duration::from_secs(60))[4].body().len(), 65_536);
}

#[dry_test]
fn a_handshake_can_be_refused(dry: Dry) {
    dry.http().stub("GET /live").reply(401);
    let refusal = tungstenite::connect("ws://feed.test/live").unwrap_err();
    assert!(matches!(refusal, tungstenite::Error::Http(reply) if reply.status() == 401));
}

mod fails {
    use super::*;

    #[dry_test]
    #[tokio::test]
    async fn aws() {
        clients::become_deployer().await;
    }

    #[dry_test]
    #[tokio::test]
    async fn grpc() {
        assert_eq!(Orders::connect().await.get(7).await.unwrap(), Order::default());
    }

    #[dry_test]
    fn websocket(dry: Dry) {
        dry.http().stub("GET wss://feed.test/live");
        feed().send("sell everything".into()).unwrap();
    }
}
