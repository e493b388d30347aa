use std::collections::BTreeMap;

use itertools::Itertools;

use crate::routes::*;

const QUEUES: Queues = Queues { read: 4, write: 4, perm: Perm::READ_WRITE, sys_flag: 0 };
const MINUTE_MS: u64 = 60_000;

#[derive(Default)]
struct Fixture {
    routes: Routes,
    time_ms: u64,
    deletes_unlisted: bool,
    topics_max: Option<u64>,
}

impl Fixture {
    fn run(&mut self, action: RouteAction) -> Result<(), RouteError> {
        let topics_max = self.settings().topics_max;
        self.routes = apply(&self.routes, &RouteCommand { time_ms: self.time_ms, topics_max, action })?;
        Ok(())
    }

    fn settings(&self) -> PlanSettings {
        let topics_max = self.topics_max.unwrap_or(Routes::DEFAULT_TOPICS_MAX);
        PlanSettings {
            time_ms: self.time_ms,
            topics_max,
            deletes_unlisted: self.deletes_unlisted,
            must_log: false,
        }
    }

    fn plan(&self, registration: &Registration) -> Vec<RouteAction> {
        let steps = registration.plan(&self.routes, self.settings()).steps;
        steps.into_iter().map(|step| RouteAction::Register(step.into())).collect()
    }

    fn refusal(&self, registration: &Registration) -> Option<RouteError> {
        registration.plan(&self.routes, self.settings()).refusal
    }

    fn run_all(&mut self, actions: Vec<RouteAction>) {
        actions.into_iter().for_each(|action| self.run(action).unwrap());
    }

    fn register(&mut self, registration: &Registration) {
        self.run_all(self.plan(registration));
        assert_eq!(self.plan(registration), [], "a repeat must write nothing");
    }

    fn unregister(&mut self, registration: &Registration) {
        let broker = registration.info.key.clone();
        let joined = self.routes.broker(&broker).map_or(Stamp(0), |stored| stored.joined);
        self.run(RouteAction::Unregister { broker, joined }).unwrap();
    }

    fn wipe(&mut self) {
        self.run(RouteAction::SetWritable { group: "a".into(), is_writable: false }).unwrap();
    }

    fn route_with(&self, topic: &str, zone: Option<&str>, options: RouteOptions) -> String {
        let share = |share: &RouteShare| {
            let brokers = share.brokers().map(|(id, broker)| format!("{}={}", id.0, broker.info.key.address));
            format!("{} {} {}", share.queues.write, share.queues.perm, brokers.format(","))
        };
        Route::of(&self.routes, topic, zone, options)
            .map_or("none".into(), |route| route.shares.iter().map(share).join("; "))
    }

    fn route_of(&self, topic: &str) -> String {
        self.route_with(topic, None, RouteOptions::default())
    }
}

/// The group is the first letter of the address.
fn broker(address: &str, id: i64, counter: i64, topics: &[&str]) -> Registration {
    Registration {
        info: BrokerInfo {
            key: BrokerKey { group: address[..1].into(), address: address.into() },
            id: BrokerId(id),
            cluster: "C".into(),
            ha_address: "".into(),
            zone: None,
            acts_as_master: None,
            timeout: BrokerInfo::DEFAULT_TIMEOUT,
            filter_servers: Vec::new(),
        },
        version: DataVersion { counter, ..DataVersion::default() },
        topics: topics.iter().map(|name| ((*name).into(), QUEUES)).collect(),
        mappings: BTreeMap::new(),
    }
}

fn with_queues(mut registration: Registration, write: i32) -> Registration {
    registration.topics.values_mut().for_each(|queues| queues.write = write);
    registration
}

#[test]
fn topics_come_from_the_master_and_go_with_the_last_broker() {
    let (master, slave) = (broker("a0", 0, 1, &["T", "U"]), broker("a1", 1, 1, &["T", "Own"]));
    let mut fixture = Fixture::default();
    for one in [&slave, &master, &broker("b0", 0, 1, &["T", "V"])] {
        fixture.register(one);
    }
    assert_eq!([fixture.route_of("T"), fixture.route_of("Own")], ["4 RW- 0=a0,1=a1; 4 RW- 0=b0", "none"]);
    fixture.unregister(&master);
    assert_eq!(fixture.route_of("U"), "4 RW- 1=a1");
    fixture.unregister(&slave);
    assert_eq!(fixture.routes.topics().join(" "), "T V");
}

#[test]
fn a_new_version_alone_is_not_logged_but_a_full_table_of_a_known_version_is() {
    let mut fixture = Fixture::default();
    fixture.register(&broker("a0", 0, 1, &["T", "U"]));
    assert_eq!(fixture.plan(&broker("a0", 0, 2, &["T", "U"])), []);
    fixture.register(&broker("a0", 0, 3, &["V"]));
    fixture.register(&broker("a0", 0, 3, &["T", "U", "V", "Missed"]));
    assert_eq!(fixture.routes.topics().join(" "), "Missed T U V");
}

#[test]
fn a_late_copy_undoes_no_newer_registration_and_an_emptied_broker_counts_after_a_minute() {
    let (mut fixture, first) = (Fixture::default(), broker("a0", 0, 5, &["T", "U"]));
    let planned_early = fixture.plan(&first);
    fixture.register(&first);
    fixture.register(&with_queues(broker("a0", 0, 6, &["T"]), 8));
    fixture.run_all(planned_early);
    fixture.register(&first);
    assert_eq!(fixture.route_of("T"), "8 RW- 0=a0");
    fixture.time_ms += MINUTE_MS;
    fixture.register(&broker("a0", 0, 0, &["T", "U"]));
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a0");
}

#[test]
fn a_late_copy_brings_no_deleted_topic_back_but_creating_it_again_does() {
    let (mut fixture, full) = (Fixture::default(), broker("a0", 0, 1, &["T", "U"]));
    let planned_early = fixture.plan(&full);
    fixture.register(&full);
    fixture.run(RouteAction::DeleteTopic { topic: "T".into(), cluster: Some("Other".into()) }).unwrap();
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a0");
    fixture.run(RouteAction::DeleteTopic { topic: "T".into(), cluster: Some("C".into()) }).unwrap();
    fixture.run_all(planned_early);
    fixture.register(&full);
    assert_eq!(fixture.route_of("T"), "none");
    fixture.register(&broker("a0", 0, 3, &["T"]));
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a0");
}

#[test]
fn a_late_step_does_not_revive_a_broker_with_part_of_its_topics() {
    let (mut fixture, first) = (Fixture::default(), broker("a0", 0, 1, &["T", "U"]));
    fixture.register(&first);
    let late = fixture.plan(&broker("a0", 0, 2, &["T", "U", "V"]));
    fixture.unregister(&first);
    fixture.run_all(late);
    assert_eq!(fixture.routes.brokers().count(), 0);
    let single = broker("a0", 0, 3, &["W"]);
    assert_eq!(fixture.refusal(&single), Some(RouteError::NotRegistered(first.info.key)));
}

#[test]
fn a_removal_names_the_registration_that_it_has_judged() {
    let (mut fixture, one) = (Fixture::default(), broker("a0", 0, 1, &["T", "U"]));
    fixture.register(&one);
    let (broker, Broker { stamp, joined, .. }) =
        (one.info.key.clone(), fixture.routes.brokers().next().unwrap().clone());
    let renewal =
        one.plan(&fixture.routes, PlanSettings { must_log: true, ..fixture.settings() }).steps.remove(0);
    fixture.run(RouteAction::Register(renewal.into())).unwrap();
    fixture.run(RouteAction::Expire { broker: broker.clone(), stamp }).unwrap();
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a0");

    fixture.unregister(&one);
    fixture.register(&one);
    fixture.run(RouteAction::Unregister { broker, joined }).unwrap();
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a0");
}

#[test]
fn a_new_master_stays_when_the_old_one_registers_or_leaves() {
    let (mut fixture, old) = (Fixture::default(), broker("a0", 0, 1, &["T", "U"]));
    fixture.register(&old);
    fixture.register(&broker("a1", 1, 1, &["T", "U"]));
    let mut promoted = broker("a1", 0, 1, &["T", "U"]);
    promoted.version.state_version = 1;
    fixture.register(&promoted);
    fixture.register(&old);
    fixture.unregister(&old);
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a1");
}

#[test]
fn an_elected_slave_becomes_the_master_although_its_version_has_gone_down() {
    let mut fixture = Fixture::default();
    fixture.register(&broker("a1", 1, 9, &["T", "U"]));
    fixture.register(&broker("a1", 0, 8, &["T", "U"]));
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a1");
}

#[test]
fn a_wipe_lasts_until_the_topic_is_updated_or_the_master_restarts() {
    let (mut fixture, master) = (Fixture::default(), broker("a0", 0, 1, &["T", "U", "V"]));
    fixture.register(&master);
    fixture.register(&broker("a1", 1, 1, &["T", "U", "V"]));
    fixture.wipe();
    fixture.register(&broker("a0", 0, 2, &["T"]));
    fixture.register(&broker("a0", 0, 3, &["T", "U", "V", "New"]));
    let perms = |fixture: &Fixture| ["T", "U", "New"].map(|topic| fixture.route_of(topic)[2..5].to_owned());
    assert_eq!(perms(&fixture), ["RW-", "R--", "RW-"]);
    fixture.unregister(&master);
    fixture.register(&master);
    assert_eq!(perms(&fixture), ["RW-"; 3]);
}

#[test]
fn a_read_only_topic_that_was_made_writable_is_closed_by_the_next_version() {
    let (mut fixture, mut master) = (Fixture::default(), broker("a0", 0, 1, &["T", "U"]));
    master.topics.insert("T".into(), Queues { perm: QUEUES.perm.without_write(), ..QUEUES });
    fixture.register(&master);
    fixture.run(RouteAction::SetWritable { group: "a".into(), is_writable: true }).unwrap();
    fixture.register(&master);
    assert_eq!(fixture.route_of("T"), "4 RW- 0=a0");
    master.version.counter += 1;
    fixture.register(&master);
    assert_eq!(fixture.route_of("T"), "4 R-- 0=a0");
}

#[test]
fn an_acting_master_is_read_only_and_is_shown_as_0_only_to_clients() {
    let (mut fixture, members) = (Fixture::default(), "rmq_sys_SYNC_BROKER_MEMBER_a");
    for id in [2, 1] {
        let mut slave = broker(&format!("a{id}"), id, 1, &["T", members]);
        slave.info.acts_as_master = Some(true);
        fixture.register(&slave);
    }
    let options = RouteOptions { shows_acting_master: true, ..RouteOptions::default() };
    assert_eq!(fixture.route_of("T"), "4 R-- 1=a1,2=a2");
    assert_eq!(fixture.route_with("T", None, options), "4 R-- 0=a1,2=a2");
    assert_eq!(fixture.route_with(members, None, options), "4 R-- 1=a1,2=a2");
}

#[test]
fn a_zone_has_its_own_groups_and_those_without_a_master() {
    let mut fixture = Fixture::default();
    for (address, id, zone) in [("a0", 0, "East"), ("b0", 0, "west"), ("c1", 1, "west")] {
        let mut one = broker(address, id, 1, &["T", &address[..1]]);
        (one.info.zone, one.info.acts_as_master) = (Some(zone.into()), Some(false));
        fixture.register(&one);
    }
    let in_east = |topic| fixture.route_with(topic, Some("EAST"), RouteOptions::default());
    assert_eq!([in_east("T"), in_east("b")], ["4 RW- 0=a0; 4 RW- 1=c1", ""]);
}

#[test]
fn unlisted_topics_go_only_if_asked_and_never_by_an_update_of_one() {
    let mut fixture = Fixture::default();
    fixture.register(&broker("a0", 0, 1, &["T", "U", "V"]));
    fixture.register(&broker("a0", 0, 2, &["T", "U"]));
    fixture.deletes_unlisted = true;
    fixture.register(&broker("a0", 0, 3, &["T"]));
    assert_eq!(fixture.routes.topics().join(" "), "T U V");
    fixture.register(&broker("a0", 0, 3, &["T", "U"]));
    assert_eq!(fixture.routes.topics().join(" "), "T U");
}

#[test]
fn a_table_over_the_limit_is_stored_up_to_it_and_has_no_version() {
    let names = (0..5000).map(|number| number.to_string()).collect_vec();
    let large = broker("a0", 0, 1, &names.iter().map(String::as_str).collect_vec());
    let mut fixture = Fixture { topics_max: Some(4999), ..Fixture::default() };
    fixture.register(&large);
    assert_eq!(fixture.refusal(&large), Some(RouteError::TooManyTopics(4999)));
    let one_more = RouteAction::RegisterTopic { topic: "T".into(), queues: vec![("a".into(), QUEUES)] };
    assert_eq!(fixture.run(one_more), Err(RouteError::TooManyTopics(4999)));
    let state =
        |fixture: &Fixture| (fixture.routes.size(), fixture.routes.broker(&large.info.key).unwrap().version);
    assert_eq!(state(&fixture), (4999, None));
    fixture.topics_max = Some(5000);
    fixture.register(&large);
    assert_eq!(state(&fixture), (5000, Some(large.version)));
}

#[test]
fn a_namespace_outlives_its_keys_and_a_refused_import_changes_nothing() {
    let tables = |entries: &[(&str, &str)]| {
        KvTables::from([(
            "N".into(),
            entries.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
        )])
    };
    let mut fixture = Fixture::default();
    fixture.run(RouteAction::PutKv { tables: tables(&[("b", "")]), overwrites: true }).unwrap();
    let refused =
        fixture.run(RouteAction::PutKv { tables: tables(&[("a", "1"), ("b", "2")]), overwrites: false });
    assert_eq!(refused, Err(RouteError::KvDiffers("N".into(), "b".into())));
    fixture.run(RouteAction::DeleteKv { namespace: "N".into(), key: "b".into() }).unwrap();
    let mut empty = KvConfig::default();
    empty.add_namespace(&"N".into());
    assert_eq!(fixture.routes.kv, empty);
}

#[test]
fn what_would_break_a_client_is_refused() {
    let is_order = |value: &str| {
        let table = BTreeMap::from([("T".into(), value.into())]);
        KvConfig::check(&KvTables::from([(KvConfig::ORDER_NAMESPACE.into(), table)])).is_ok()
    };
    assert_eq!(["", "a:4", "a:4;b-2:16"].map(is_order), [true; 3]);
    assert_eq!(["a", "a:4;", "a: 4", ":4", "a:-1", "a:4:4", "a:2147483647"].map(is_order), [false; 7]);
    let is_address = |address| broker(address, 0, 1, &[]).check().is_ok();
    assert_eq!(["host-1.example:10911", "[fe80::1%2]:10911"].map(is_address), [true; 2]);
    assert_eq!(["a:1,b:2", "a :1", "a\":1", "a}:1"].map(is_address), [false; 4]);
}
