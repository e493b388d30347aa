use std::collections::HashMap;
use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, Request};
use base::fuzz;
use model::auth::Credentials;

use crate::http::credentials::credentials;
use crate::http::{browser, forwarded};
use crate::settings::GatewaySettings;

#[test]
fn fuzzed_headers_never_make_an_untrusted_peer_trusted() {
    let settings = GatewaySettings {
        tls: None,
        connections_max: 1,
        timeout: Duration::ZERO,
        proxies: vec!["10.0.0.0/8".parse().unwrap()],
        host_names: Vec::new(),
        is_on_loopback: true,
    };
    let samples = [
        "host:[::1]:8848\norigin:http://[::1]:8848\nx-forwarded-for:1.1.1.1:80, 10.0.0.2\n\
         authorization:Basic bmFjb3M6cA==",
        "host:localhost.\nsec-fetch-site:cross-site\nx-real-ip:::ffff:1.1.1.1\n\
         authorization:Bearer t\nusername:u\npassword:p",
    ];
    fuzz::run(&samples, |lines| {
        let (mut request, ()) = Request::new(()).into_parts();
        for line in lines.split(|&byte| byte == b'\n') {
            let mut halves = line.splitn(2, |&byte| byte == b':');
            let name = halves.next().and_then(|name| HeaderName::from_bytes(name).ok());
            request
                .headers
                .extend(name.zip(halves.next().and_then(|value| HeaderValue::from_bytes(value).ok())));
        }
        let (headers, untrusted) = (&request.headers, [9, 9, 9, 9].into());
        assert_eq!(forwarded::client_address(untrusted, headers, &settings.proxies), untrusted);
        forwarded::client_address([10, 0, 0, 1].into(), headers, &settings.proxies);
        assert!(!matches!(credentials(headers, &HashMap::new()), Credentials::Authenticated(_)));
        browser::check_host(headers, &settings).ok();
        let is_cross_site = headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site");
        assert!(browser::check_origin(&request, &settings, true).is_err() || !is_cross_site);
    });
}
