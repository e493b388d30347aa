/// The named values of a request. HTTP and gRPC use the same names.
pub trait Parameters {
    fn get(&self, name: &str) -> Option<&str>;

    /// Some clients send every parameter they know, blank when it is not set.
    fn given(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.trim().is_empty())
    }

    fn text(&self, name: &str) -> &str {
        self.given(name).unwrap_or_default()
    }
}

/// The items of a list with commas.
pub fn split_list(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}
