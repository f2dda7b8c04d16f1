//! Joins the reports of a project's files, so that what a header holds is told once.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::database::real_path;
use crate::{Location, Remark, Report, boundary};

pub fn merge(mut reports: Vec<Report>) -> Report {
    boundary::match_calls_to_exports(&mut reports);
    let mut merged = Report::default();
    let mut sites = HashMap::<_, usize>::new();
    let mut chosen: Vec<Vec<Remark>> = Vec::new();
    let mut frames = HashSet::new();
    // Files reach one header by different paths.
    let mut real_paths = HashMap::new();
    let mut place = |at: &Location| {
        let file =
            real_paths.entry(at.file.clone()).or_insert_with(|| real_path(Path::new(&at.file)));
        (file.clone(), at.line, at.column)
    };
    for report in reports {
        // One file can have several remarks for a site, as copies of its code do. They stay together.
        let mut own = HashMap::<_, Vec<Remark>>::new();
        for remark in report.remarks {
            let calls = remark.location.iter().chain(remark.context.iter().map(|it| &it.location));
            let places: Vec<_> = calls.map(&mut place).collect();
            let site = (places, remark.symbol.clone(), remark.caller_symbol.clone());
            own.entry(site).or_default().push(remark);
        }
        let mut own = Vec::from_iter(own);
        own.sort_by(|(a, _), (b, _)| a.cmp(b));
        for (site, remarks) in own {
            match sites.entry(site) {
                Entry::Vacant(vacant) => {
                    vacant.insert(chosen.len());
                    chosen.push(remarks);
                }
                // The linker may keep any file's copy of an inline function, so the worst verdict is the one to tell.
                Entry::Occupied(known) if on_heap(&remarks) > on_heap(&chosen[*known.get()]) => {
                    chosen[*known.get()] = remarks;
                }
                Entry::Occupied(_) => {}
            }
        }
        for layout in report.layouts {
            let start = layout.suspends.iter().flatten().next().map(&mut place);
            if frames.insert((layout.symbol.clone(), start, layout.is_local_copy, layout.size)) {
                merged.layouts.push(layout);
            }
        }
    }
    merged.remarks = chosen.into_iter().flatten().collect();
    merged
}

fn on_heap(remarks: &[Remark]) -> usize {
    remarks.iter().filter(|remark| !remark.is_elided()).count()
}
