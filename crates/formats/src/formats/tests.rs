//! The list of formats, and the example that `CONTRIBUTING.md` walks through.

use std::collections::{BTreeMap, BTreeSet};

use runlake_json::json::Parsed;

use super::example::{Tidewater, scene};
use super::{ALL, Format};
use crate::id::Id;
use crate::reader::{Arrival, Collector, Needs, ReaderSettings, Recognised};
use crate::scenes::World;

#[test]
fn no_two_formats_have_one_name() {
    let names = BTreeSet::from_iter(ALL.iter().map(|format| format.name()));
    assert_eq!(names.len(), ALL.len());
}

#[test]
fn the_format_that_takes_any_object_is_the_last() {
    let anything = Parsed::new("{}");
    let first = ALL
        .iter()
        .position(|format| format.recognises(anything.root()));
    assert_eq!(first, Some(ALL.len() - 1));
}

#[test]
fn the_guide_shows_the_example_as_it_is() {
    let guide = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../CONTRIBUTING.md"
    ))
    .unwrap();
    assert!(guide.contains(include_str!("example/mod.rs")));
    assert!(guide.contains(include_str!("example/scene.rs")));
}

#[test]
fn the_example_counts_its_scene() {
    let mut world = World::new(1);
    scene::write(&mut world);
    let lines = Vec::from_iter(world.logs.concat().iter().map(ToString::to_string));
    let parsed = Vec::from_iter(lines.iter().map(|line| Parsed::new(line)));
    let settings = ReaderSettings {
        label_pointers: &BTreeMap::new(),
        label_maps: &[],
        input_excludes_cache: &[],
        input_includes_cache: &[],
        ignored_counts: &[],
    };
    let mut collector = Collector::new(settings, Needs::ALL);
    for (body, parsed) in lines.iter().zip(&parsed) {
        assert!(Tidewater.recognises(parsed.root()));
        let record = Recognised {
            format: &Tidewater,
            custom_type: None,
            json: parsed.root(),
            body,
            raw: None,
        };
        let arrival = Arrival {
            doc_id: Id::of(body),
            ..Arrival::default()
        };
        collector.read(&record, arrival);
    }
    let mut totals = (0, 0, 0, 0);
    for (_, sighting) in collector.output.found.sightings.iter() {
        totals.0 += 1;
        totals.1 += sighting.input.unwrap();
        totals.2 += sighting.output.unwrap();
        totals.3 += sighting.cache_read.unwrap();
    }
    assert_eq!(totals, world.truth());
    assert_eq!(collector.output.found.messages.iter().count(), lines.len());
}
