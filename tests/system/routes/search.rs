//! The routes that list and search configs.

use anyhow::Result;
use serde_json::json;

use super::{V1_KEY, single_page, v1_item, v3_item};
use crate::call::{call, column, publish};
use crate::started;

#[tokio::test]
async fn each_api_version_returns_its_own_page_format() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    publish(http, &format!("{V1_KEY}&type=yaml&appName=shop"), "a: 1").await?;
    publish(http, "group=G&dataId=app", "a: 1").await?;
    for route in [
        "/v1/cs/configs?search=accurate&dataId=&group=",
        "/v1/cs/configs?search=blur&dataId=a*&group=",
        "/v2/cs/config/searchDetail?dataId=&group=&config_detail=a*",
    ] {
        let page = call(http, format!("GET {route}&tenant=dev&pageNo=1&pageSize=10")).json().await?;
        assert_eq!(page, single_page([v1_item("a: 1")]), "{route}");
    }
    let page = call(http, "GET /v3/admin/cs/config/list?namespaceId=dev").bare().await?;
    assert_eq!(page, single_page([v3_item("a: 1")]));

    call(http, "GET /v1/cs/configs?search=blur&pageNo=0").refused(400, 0, "page").await?;
    call(http, "GET /v3/admin/cs/config/list?pageSize=x").refused(400, 20002, "pageSize").await?;
    call(http, "GET /v3/admin/cs/config/list?type=yml").refused(400, 20002, "no type").await
}

#[tokio::test]
async fn configs_are_found_by_name_app_tag_type_and_content() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    publish(http, "group=G&dataId=a_b.yml&type=yaml&appName=shop&config_tags=x,y", "url: 100%").await?;
    publish(http, "group=G&dataId=a-b.json&type=json&appName=shopping&config_tags=y", "{\n\"端口\": 1}")
        .await?;
    publish(http, "group=GG&dataId=c&config_tags=z", "url").await?;
    publish(http, "group=G&dataId=d&tenant=dev", "url").await?;
    for (filter, found) in [
        ("search=accurate", json!(["a-b.json", "a_b.yml", "c"])),
        ("search=accurate&dataId=a*", json!([])),
        ("search=accurate&group=G&tenant=public", json!(["a-b.json", "a_b.yml"])),
        ("search=blur&dataId=a", json!([])),
        ("search=blur&dataId=a_*", json!(["a_b.yml"])),
        ("search=blur&dataId=*b*n&group=G*", json!(["a-b.json"])),
        ("search=blur&tenant=*&group=G", json!(["d", "a-b.json", "a_b.yml"])),
        ("search=blur&appName=shop", json!(["a_b.yml"])),
        ("search=blur&config_tags=x,z", json!(["a_b.yml", "c"])),
        ("search=blur&types=json,text", json!(["a-b.json", "c"])),
        ("search=blur&config_detail=url", json!(["c"])),
        ("search=blur&config_detail=*0%25", json!(["a_b.yml"])),
        ("search=blur&config_detail=*端口*", json!(["a-b.json"])),
        ("search=blur&config_detail=url*&config_tags=y", json!(["a_b.yml"])),
    ] {
        for route in ["/v1/cs/configs", "/v3/admin/cs/config/list"] {
            let page = call(http, format!("GET {route}?{filter}")).bare().await?;
            assert_eq!(column(&page, "dataId"), found, "{route}?{filter}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn pages_are_in_key_order_and_one_past_the_end_is_empty() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    for data_id in ["c", "a", "b"] {
        http.write(data_id, "x").await?;
    }
    for (number, found) in [(1, json!(["a", "b"])), (2, json!(["c"])), (u64::MAX, json!([]))] {
        let page = call(http, format!("GET /v1/cs/configs?search=accurate&pageSize=2&pageNo={number}"))
            .bare()
            .await?;
        assert_eq!(column(&page, "dataId"), found);
        assert_eq!([&page["totalCount"], &page["pagesAvailable"], &page["pageNumber"]], [3, 2, number]);
    }
    Ok(())
}
