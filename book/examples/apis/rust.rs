use dry_test::{Dry, Response, dry_test};
use serde_json::json;

use crate::clients::{Order, OrderId, Orders, become_deployer, feed};

// ANCHOR: operations
#[dry_test]
#[tokio::test]
async fn the_deployer_role_is_taken_once(dry: Dry) {
    dry.http().stub("POST https://sts.aws.test/").operation("GetCallerIdentity");
    dry.http().expect("POST https://sts.aws.test/").operation("AssumeRole");

    become_deployer().await;

    assert_eq!(dry.http().requests()[1].form("RoleArn").unwrap(), "deployer");
}
// ANCHOR_END: operations

// ANCHOR: grpc
#[dry_test]
#[tokio::test]
async fn an_order_is_followed_until_it_is_lost(dry: Dry) {
    let order = |state: &str| Order { id: 7, state: state.into() };
    dry.http()
        .stub("POST /shop.Orders/Get")
        .protobuf(OrderId { id: 7 })
        .reply_protobuf(order("paid"));
    let updates = Response::stream().send_protobuf(order("sent")).grpc_status(5, "lost");
    dry.http().stub("POST /shop.Orders/Watch").reply(updates);

    let mut orders = Orders::connect().await;
    assert_eq!(orders.get(7).await.unwrap().state, "paid");
    let mut updates = orders.watch(7).await;
    assert_eq!(updates.message().await.unwrap().unwrap().state, "sent");
    assert_eq!(updates.message().await.unwrap_err().message(), "lost");
}
// ANCHOR_END: grpc

// ANCHOR: websocket
#[dry_test]
fn a_low_price_leads_to_one_order(dry: Dry) {
    dry.http().stub("GET wss://feed.test/live").reply_json(json!({ "price": 12 }));
    dry.http().expect("SEND wss://feed.test/live").body_contains("buy").reply_text("filled");

    let mut socket = feed();
    assert_eq!(socket.read().unwrap(), r#"{"price":12}"#.into());
    socket.send("buy 3".into()).unwrap();
    assert_eq!(socket.read().unwrap(), "filled".into());
}
// ANCHOR_END: websocket
