//! The tables of Nacos that a migration reads.

pub struct Schema {
    pub name: &'static str,
    /// The column names in the order of Nacos's own schema, separated by spaces. Those in brackets are not
    /// read.
    columns: &'static str,
    /// The columns of the unique key.
    pub unique: &'static [&'static str],
    /// A table that lacks one of these columns is not the Nacos table of this name.
    pub required: &'static [&'static str],
    pub is_for_accounts: bool,
}

const CONFIG: &[&str] = &["data_id", "group_id", "content"];

static TABLES: [Schema; 9] = [
    Schema {
        name: "config_info",
        columns: "id data_id group_id content md5 (gmt_create) (gmt_modified) (src_user) (src_ip) app_name tenant_id \
                  c_desc c_use effect type c_schema encrypted_data_key",
        unique: &["tenant_id", "group_id", "data_id"],
        required: CONFIG,
        is_for_accounts: false,
    },
    Schema {
        name: "config_info_beta",
        columns: "(id) data_id group_id (app_name) content beta_ips md5 (gmt_create) (gmt_modified) (src_user) (src_ip) \
                  tenant_id encrypted_data_key",
        unique: &["tenant_id", "group_id", "data_id"],
        required: CONFIG,
        is_for_accounts: false,
    },
    Schema {
        name: "config_info_gray",
        columns: "(id) data_id group_id content md5 (src_user) (src_ip) (gmt_create) (gmt_modified) (app_name) tenant_id \
                  gray_name gray_rule encrypted_data_key",
        unique: &["tenant_id", "group_id", "data_id", "gray_name"],
        required: CONFIG,
        is_for_accounts: false,
    },
    Schema {
        name: "config_info_tag",
        columns: "(id) data_id group_id tenant_id tag_id (app_name) (content) (md5) (gmt_create) (gmt_modified) (src_user) \
                  (src_ip)",
        unique: &["tenant_id", "group_id", "data_id", "tag_id"],
        required: &["data_id", "group_id", "tag_id"],
        is_for_accounts: false,
    },
    Schema {
        name: "config_tags_relation",
        columns: "(id) tag_name (tag_type) data_id group_id tenant_id (nid)",
        unique: &["tenant_id", "group_id", "data_id", "tag_name"],
        required: &["data_id", "group_id", "tag_name"],
        is_for_accounts: false,
    },
    Schema {
        name: "tenant_info",
        columns: "(id) kp tenant_id tenant_name tenant_desc (create_source) (gmt_create) (gmt_modified)",
        unique: &["kp", "tenant_id"],
        required: &["tenant_id"],
        is_for_accounts: false,
    },
    Schema {
        name: "users",
        columns: "username password enabled",
        unique: &["username"],
        required: &["username", "password"],
        is_for_accounts: true,
    },
    Schema {
        name: "roles",
        columns: "username role",
        unique: &["username", "role"],
        required: &["username", "role"],
        is_for_accounts: true,
    },
    Schema {
        name: "permissions",
        columns: "role resource action",
        unique: &["role", "resource", "action"],
        required: &["role", "resource", "action"],
        is_for_accounts: true,
    },
];

impl Schema {
    pub fn named(name: &str) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name.eq_ignore_ascii_case(name))
    }

    /// The column of this name, if it is read.
    pub fn column(&self, name: &str) -> Option<&'static str> {
        self.columns.split(' ').find(|known| known.eq_ignore_ascii_case(name))
    }

    /// The columns of a row with `count` values, if the script names none. Before Nacos 2.1 there is no data
    /// key.
    pub fn usual_columns(&self, count: usize) -> Vec<String> {
        let mut columns: Vec<_> = self.columns.split(' ').map(String::from).collect();
        let is_older = columns.len() == count + 1;
        columns.pop_if(|last| is_older && last == "encrypted_data_key");
        columns
    }
}
