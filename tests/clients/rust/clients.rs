//! The code under test, which knows only its real URLs.

use std::net::TcpStream;

use aws_sdk_sts::config::{Credentials, Region};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use tokio_stream::Stream;
use tonic::client::Grpc;
use tonic::codec::CompressionEncoding;
use tonic::transport::{Channel, ClientTlsConfig};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;
use tungstenite::WebSocket;
use tungstenite::stream::MaybeTlsStream;

#[derive(Clone, PartialEq, prost::Message)]
pub struct OrderId {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Order {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(string, tag = "2")]
    pub state: String,
}

/// The calls that tonic's generator writes for a service `shop.Orders`.
pub struct Orders(Grpc<Channel>);

impl Orders {
    pub async fn connect() -> Self {
        let endpoint = Channel::from_static("https://orders.test");
        let endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots()).unwrap();
        Self(
            Grpc::new(endpoint.connect().await.unwrap()).send_compressed(CompressionEncoding::Gzip),
        )
    }

    pub async fn get(&mut self, id: i64) -> Result<Order, Status> {
        self.0.ready().await.unwrap();
        let (request, path) = (Request::new(OrderId { id }), "/shop.Orders/Get".parse().unwrap());
        Ok(self.0.unary(request, path, ProstCodec::default()).await?.into_inner())
    }

    pub async fn watch(&mut self, id: i64) -> Streaming<Order> {
        self.0.ready().await.unwrap();
        let (request, path) = (Request::new(OrderId { id }), "/shop.Orders/Watch".parse().unwrap());
        self.0.server_streaming(request, path, ProstCodec::default()).await.unwrap().into_inner()
    }

    pub async fn chat(
        &mut self,
        ids: impl Stream<Item = OrderId> + Send + 'static,
    ) -> Streaming<Order> {
        self.0.ready().await.unwrap();
        let path = "/shop.Orders/Chat".parse().unwrap();
        self.0.streaming(Request::new(ids), path, ProstCodec::default()).await.unwrap().into_inner()
    }
}

pub fn feed() -> WebSocket<MaybeTlsStream<TcpStream>> {
    tungstenite::connect("wss://feed.test/live").unwrap().0
}

/// Asks AWS who the caller is, and then takes on another role.
pub async fn become_deployer() {
    let http = aws_smithy_http_client::Builder::new();
    let config = aws_sdk_sts::Config::builder()
        .http_client(http.tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https())
        .credentials_provider(Credentials::new("made-up-id", "made-up-key", None, None, "test"))
        .region(Region::new("eu-west-1"))
        .endpoint_url("https://sts.aws.test");
    let sts = aws_sdk_sts::Client::from_conf(config.build());
    sts.get_caller_identity().send().await.unwrap();
    sts.assume_role().role_arn("deployer").role_session_name("ci").send().await.unwrap();
}
