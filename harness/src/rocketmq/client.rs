//! Speaks the remoting protocol. It shares no code with the product's codec, so that each checks the other.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use ring::hmac;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::authority::{Authority, IssuedCert};
use crate::wait::with_timeout;

/// That of RocketMQ 5.3.3.
const VERSION: i16 = 479;

static BARE_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([{,])(\d+):").expect("the pattern is valid"));

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// One connection, with one call at a time.
pub struct Remoting {
    socket: BufReader<Box<dyn Socket>>,
    last_opaque: i32,
}

#[derive(Clone)]
pub struct Call {
    pub code: i16,
    pub version: i16,
    pub fields: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub is_binary: bool,
    pub is_one_way: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub code: i32,
    pub remark: String,
    #[serde(rename = "extFields")]
    pub fields: BTreeMap<String, String>,
    pub body: String,
    opaque: i32,
    flag: i32,
}

impl Call {
    pub fn new(code: i16, fields: &[(&str, &str)]) -> Self {
        let fields = fields.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        Self { code, version: VERSION, fields, body: Vec::new(), is_binary: false, is_one_way: false }
    }

    pub fn route(topic: &str) -> Self {
        Self::new(105, &[("topic", topic)])
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.fields.insert(name.into(), value.to_string());
        self
    }

    pub fn with_body(self, body: impl ToString) -> Self {
        Self { body: body.to_string().into(), ..self }
    }

    /// Signs the fields that the call has so far, and its body.
    pub fn signed(self, access_key: &str, secret: &str) -> Self {
        let call = self.with("AccessKey", access_key);
        let text = [call.fields.values().cloned().collect::<String>().as_bytes(), &call.body].concat();
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes()), &text);
        call.with("Signature", BASE64_STANDARD.encode(mac))
    }

    pub fn frame(&self, opaque: i32) -> Vec<u8> {
        let (Self { code, version, fields, body, .. }, flag) =
            (self, if self.is_one_way { 2_i32 } else { 0 });
        let sized =
            |bytes: &[u8], width: usize| [&(bytes.len() as u32).to_be_bytes()[4 - width..], bytes].concat();
        let header = if self.is_binary {
            let pairs: Vec<u8> = fields
                .iter()
                .flat_map(|(name, value)| [sized(name.as_bytes(), 2), sized(value.as_bytes(), 4)].concat())
                .collect();
            let numbers = [
                &code.to_be_bytes()[..],
                &[0],
                &version.to_be_bytes(),
                &opaque.to_be_bytes(),
                &flag.to_be_bytes(),
            ];
            [numbers.concat(), sized(b"", 4), sized(&pairs, 4)].concat()
        } else {
            let header = json!({"code": code, "language": "JAVA", "version": version, "opaque": opaque, "flag": flag, "extFields": fields});
            header.to_string().into()
        };
        sized(&[&[u8::from(self.is_binary)][..], &sized(&header, 3), body].concat(), 4)
    }
}

impl Answer {
    pub fn ok(self) -> Result<Self> {
        ensure!(self.code == 0, "the result is {}: {}", self.code, self.remark);
        Ok(self)
    }

    pub fn has_bare_keys(&self) -> bool {
        BARE_KEY.is_match(&self.body)
    }

    pub fn json(&self) -> Result<Value> {
        Ok(serde_json::from_str(&BARE_KEY.replace_all(&self.body, r#"$1"$2":"#))?)
    }

    async fn read_binary(mut header: &[u8]) -> Result<Self> {
        let text = async |bytes: &mut &[u8], width| {
            let length = if width == 2 { bytes.read_u16().await?.into() } else { bytes.read_u32().await? };
            let mut text = vec![0; length as usize];
            bytes.read_exact(&mut text).await?;
            anyhow::Ok(String::from_utf8(text)?)
        };
        let (code, _language, _version) =
            (header.read_i16().await?.into(), header.read_u8().await?, header.read_i16().await?);
        let (opaque, flag, remark) =
            (header.read_i32().await?, header.read_i32().await?, text(&mut header, 4).await?);
        ensure!(header.read_u32().await? as usize == header.len(), "the fields do not end the header");
        let mut fields = BTreeMap::new();
        while !header.is_empty() {
            fields.insert(text(&mut header, 2).await?, text(&mut header, 4).await?);
        }
        Ok(Self { code, remark, fields, body: String::new(), opaque, flag })
    }
}

impl Remoting {
    pub async fn connect(server: SocketAddr) -> Result<Self> {
        Ok(Self::over(tcp(server).await?))
    }

    pub async fn over_tls(
        server: SocketAddr,
        authority: &Authority,
        own: Option<&IssuedCert>,
    ) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(authority.file())?)?;
        let config = ClientConfig::builder_with_provider(base::tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match own {
            Some(own) => config.with_client_auth_cert(
                vec![CertificateDer::from_pem_file(&own.certificate)?],
                PrivateKeyDer::from_pem_file(&own.key)?,
            )?,
            None => config.with_no_client_auth(),
        };
        Ok(Self::over(
            TlsConnector::from(Arc::new(config)).connect(server.ip().into(), tcp(server).await?).await?,
        ))
    }

    /// Fails if the server closes the connection.
    pub async fn call(&mut self, call: &Call) -> Result<Answer> {
        self.send(call).await?;
        let answer = with_timeout("an answer", self.receive()).await??;
        ensure!((answer.opaque, answer.flag) == (self.last_opaque, 1), "{answer:?} answers another call");
        Ok(answer)
    }

    /// Expects success.
    pub async fn ok(&mut self, call: &Call) -> Result<Answer> {
        self.call(call).await?.ok()
    }

    pub async fn send(&mut self, call: &Call) -> Result<()> {
        self.last_opaque += 1;
        self.send_bytes(&call.frame(self.last_opaque)).await
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.socket.write_all(bytes).await?;
        Ok(self.socket.flush().await?)
    }

    pub async fn receive(&mut self) -> Result<Answer> {
        let (length, prefix) = (self.socket.read_u32().await?, self.socket.read_u32().await?);
        let mut rest = vec![0; length as usize - 4];
        self.socket.read_exact(&mut rest).await?;
        let (header, body) = rest.split_at(prefix as usize & 0xff_ffff);
        let answer = if prefix >> 24 == 1 {
            Answer::read_binary(header).await?
        } else {
            serde_json::from_slice(header)?
        };
        Ok(Answer { body: str::from_utf8(body)?.into(), ..answer })
    }

    fn over(socket: impl Socket + 'static) -> Self {
        Self { socket: BufReader::new(Box::new(socket)), last_opaque: 0 }
    }
}

async fn tcp(server: SocketAddr) -> Result<TcpStream> {
    let socket = TcpStream::connect(server).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}
