//! The request that the client repeats.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HOST, HeaderName, HeaderValue};
use hyper::{Method, Request, Uri};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HttpRequest {
    pub url: String,
    pub method: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// No cause repeats a value, which may be a secret.
#[derive(Debug, PartialEq)]
pub enum RequestFault {
    Url(String),
    Method,
    Header(String),
}

impl HttpRequest {
    fn uri(&self) -> Result<Uri, RequestFault> {
        let uri = self.url.trim().parse::<Uri>().map_err(|error| RequestFault::Url(error.to_string()))?;
        match uri.scheme_str() {
            Some("http") => Ok(uri),
            _ => Err(RequestFault::Url("it must begin with http://; the client has no TLS".into())),
        }
    }

    /// Where the server may be. No name is looked up, so no request can leave this host.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>, RequestFault> {
        let uri = self.uri()?;
        let host = uri.host().unwrap_or_default();
        let ips = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => vec![ip],
            _ if host.eq_ignore_ascii_case("localhost") => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            _ => {
                let cause = "the load goes only to the server that is started here; allowed: 127.0.0.1, [::1] or localhost";
                return Err(RequestFault::Url(cause.into()));
            }
        };
        let has_port = uri.authority().is_some_and(|authority| !authority.as_str().ends_with(host));
        let port = if has_port { uri.port_u16().filter(|&port| port > 0) } else { Some(80) };
        let port = port.ok_or_else(|| RequestFault::Url("its port must be 1 to 65535, or {port}".into()))?;
        Ok(ips.into_iter().map(|ip| SocketAddr::new(ip, port)).collect())
    }

    pub fn check(&self) -> Result<(), RequestFault> {
        self.addresses().and_then(|_| self.build()).map(drop)
    }

    pub(super) fn build(&self) -> Result<Request<Full<Bytes>>, RequestFault> {
        let uri = self.uri()?;
        let mut request = Request::new(Full::from(self.body.clone()));
        *request.method_mut() = Method::from_bytes(self.method.trim().to_uppercase().as_bytes())
            .map_err(|_| RequestFault::Method)?;
        let target = uri.query().map_or(uri.path().to_owned(), |query| format!("{}?{query}", uri.path()));
        *request.uri_mut() = target.parse().map_err(|_| RequestFault::Url("its path is not valid".into()))?;

        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let (login, host) =
            authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        let login = login
            .map(|login| Vec::from_iter(percent_decode_str(login)))
            .map(|login| (AUTHORIZATION.to_string(), format!("Basic {}", BASE64_STANDARD.encode(login))));
        for (name, value) in
            [(HOST.to_string(), host.to_owned())].into_iter().chain(login).chain(self.headers.clone())
        {
            let header = name.trim().parse::<HeaderName>().ok().zip(HeaderValue::from_str(value.trim()).ok());
            let (name, value) = header.ok_or(RequestFault::Header(name))?;
            request.headers_mut().insert(name, value);
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(url: &str) -> HttpRequest {
        HttpRequest { url: url.into(), method: "get".into(), ..HttpRequest::default() }
    }

    #[test]
    fn a_login_in_the_url_is_decoded() {
        let request = get("http://me:p%40w@localhost/").build().unwrap();
        assert_eq!(request.headers()[AUTHORIZATION], format!("Basic {}", BASE64_STANDARD.encode("me:p@w")));
    }

    #[test]
    fn only_loopback_is_addressed() {
        for url in ["http://127.0.0.1:81/a?b", "http://[::1]:81", " HTTP://me:pw@LocalHost/ "] {
            assert_eq!(get(url).check(), Ok(()), "{url}");
        }
        for url in [
            "http://192.0.2.1/",
            "http://0.0.0.0:81/",
            "http://localhost.example/",
            "http://127.0.0.1@example.invalid/",
            "http://127.0.0.1:99999/",
            "https://127.0.0.1/",
            "127.0.0.1:81",
        ] {
            assert!(matches!(get(url).check(), Err(RequestFault::Url(_))), "{url}");
        }
    }
}
