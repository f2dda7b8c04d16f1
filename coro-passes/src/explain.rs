//! The remarks, as a view of the plan. No pass reads them.

use coro_ir::{FrameFlags, FrameSlot, Module, Name};
use rustc_hash::FxHashMap;

use crate::doubts::Doubts;
use crate::plan::{
    Entry, EntryId, GivenFrame, IndirectSite, MovedTo, NO_ENTRY, Note, Plan, Site, Success,
};
use crate::remark::{
    Budget, Doubt, Event, FieldKind, Place, Placement, Proof, Reason, Remark, Report, Step, Verdict,
};

/// One remark for each id, in order, and then one for each indirect site. `module` is the one that was proven.
/// Without `with_steps`, the remarks have only their verdicts.
pub(crate) fn remarks(module: &Module, plan: &Plan, with_steps: bool) -> Vec<Remark> {
    let mut doubts = None;
    let direct = plan.entries.iter().map(|entry| {
        let mut remark = of_entry(module, plan, entry, with_steps);
        if with_steps && let Err(failure) = &plan.verdicts[entry.site] {
            let doubts = doubts.get_or_insert_with(|| Doubts::new(module));
            remark.doubt = doubts.about(&plan.sites[entry.site], failure);
        }
        remark
    });
    let given = plan.given.iter().map(|given| of_given_frame(module, given));
    given
        .chain(direct)
        .chain(plan.indirect.iter().map(|site| of_indirect_site(module, site)))
        .collect()
}

fn of_entry(module: &Module, plan: &Plan, entry: &Entry, with_steps: bool) -> Remark {
    let (site, outcome) = (&plan.sites[entry.site], &plan.verdicts[entry.site]);
    let (verdict, notes) = match outcome {
        Ok(success) => {
            let placement = match success {
                Success { is_recursive: true, .. } => Placement::SideStack,
                Success { crosses_suspend: true, .. } => Placement::Parent,
                _ => Placement::Stack,
            };
            (Verdict::Elided { placement, proof: success.proof }, &success.notes)
        }
        Err(failure) => (Verdict::Heap(failure.reason), &failure.notes),
    };
    let mut remark = Remark {
        coroutine: module[site.coroutine].name.clone(),
        caller: module[site.function].name.clone(),
        calls: Vec::new(),
        counted_as: entry.counted_as,
        frame: None,
        must_elide: entry.must_elide,
        is_for_local_copy: false,
        by_post_dominance: outcome.as_ref().is_ok_and(|success| success.by_post_dominance),
        verdict,
        steps: Vec::new(),
        doubt: None,
    };
    if with_steps {
        remark.calls = plan.chain(entry.site).map(|site| site.place.clone()).collect();
        let created = Note::new(site.function, site.point, Event::Created);
        let is_out_of_budget = outcome.as_ref().is_err_and(|failure| failure.is_out_of_budget);
        let stop =
            is_out_of_budget.then(|| Note::new(site.function, site.point, Event::OutOfBudget));
        remark.steps = [&created]
            .into_iter()
            .chain(notes)
            .chain(&stop)
            .map(|note| step(module, site, note))
            .collect();
    }
    remark
}

fn step(module: &Module, site: &Site, note: &Note) -> Step {
    let mut place = Place::default();
    for &(function, point) in &note.points {
        if let Some(body) = module.body(function) {
            let inst = body[point.block].insts[point.index];
            place.frames.extend(body[inst].loc.frames(&module[function].name, body));
        }
    }
    let in_caller = note.points.last().filter(|&&(function, _)| function == site.function);
    Step { place, event: note.event.clone(), block: in_caller.map(|(_, point)| point.block) }
}

/// An earlier run elided it, so it is reported as promised.
fn of_given_frame(module: &Module, given: &GivenFrame) -> Remark {
    let GivenFrame { function, frame: FrameSlot { coroutine, flags, .. }, ref place, .. } = *given;
    let is_coroutine = module.function(function).is_some_and(|function| function.is_coroutine);
    let placement = match flags {
        _ if flags.contains(FrameFlags::RECURSIVE) => Placement::SideStack,
        _ if is_coroutine && !flags.contains(FrameFlags::ON_STACK) => Placement::Parent,
        _ => Placement::Stack,
    };
    let site = IndirectSite {
        coroutine,
        function,
        place: place.clone(),
        must_elide: flags.contains(FrameFlags::MUST_ELIDE),
    };
    Remark {
        verdict: Verdict::Elided { placement, proof: Proof::Promised },
        ..of_indirect_site(module, &site)
    }
}

fn of_indirect_site(module: &Module, site: &IndirectSite) -> Remark {
    Remark {
        coroutine: module[site.coroutine].name.clone(),
        caller: module[site.function].name.clone(),
        calls: vec![site.place.clone()],
        counted_as: NO_ENTRY,
        frame: None,
        must_elide: site.must_elide,
        is_for_local_copy: false,
        by_post_dominance: false,
        verdict: Verdict::Heap(Reason::UnknownCallee),
        steps: vec![Step { place: site.place.clone(), event: Event::Created, block: None }],
        doubt: None,
    }
}

/// Adds what is known only once coroutines are split: the sizes of their frames, and where those went.
pub(crate) fn complete(
    module: &Module,
    moves: &[(EntryId, MovedTo)],
    max_elided_size: u64,
    remarks: &mut [Remark],
) {
    for &(id, moved) in moves {
        if let Some(remark) = remarks.get_mut(id as usize) {
            record_move(remark, moved);
        }
    }
    for remark in remarks {
        let function = module.lookup(&remark.coroutine).and_then(|symbol| module.function(symbol));
        let Some(frame) = function.and_then(|function| function.frame) else { continue };
        remark.frame = Some((frame.size, frame.align));
        // A frame in a recursion got its place before it had a size. Its holder tests the size, and takes no block.
        if matches!(remark.verdict, Verdict::Elided { placement: Placement::SideStack, .. })
            && frame.size > max_elided_size
        {
            record_move(remark, MovedTo::Heap { budget: Budget::Frame, limit: max_elided_size });
        }
    }
}

fn record_move(remark: &mut Remark, moved: MovedTo) {
    let Verdict::Elided { placement, .. } = &mut remark.verdict else { return };
    match moved {
        MovedTo::Stack => *placement = Placement::Stack,
        MovedTo::SideStack => *placement = Placement::SideStack,
        MovedTo::Heap { budget, limit } => {
            remark.verdict = Verdict::Heap(Reason::TooLarge { budget, limit });
            remark.by_post_dominance = false;
            remark.steps.retain(|step| step.event == Event::Created);
        }
    }
}

/// Makes a report speak of each local copy by its original's name. `originals` has those names by the copies'.
pub(crate) fn restore_names(report: &mut Report, originals: &FxHashMap<Name, Name>) {
    let restore = |name: &mut Name| {
        if let Some(original) = originals.get(name) {
            *name = original.clone();
        }
    };
    let mut places: Vec<&mut Place> = Vec::new();
    for remark in &mut report.remarks {
        remark.is_for_local_copy = originals.contains_key(&remark.caller);
        restore(&mut remark.coroutine);
        restore(&mut remark.caller);
        places.extend(&mut remark.calls);
        if let Some(Doubt::Destroys(place) | Doubt::Runs(place)) = &mut remark.doubt {
            places.push(place);
        }
        for step in &mut remark.steps {
            places.push(&mut step.place);
            if let Event::OwnedBy(name)
            | Event::Holds(name)
            | Event::OwnerPassedTo(Some(name))
            | Event::PassedTo(Some(name))
            | Event::LostTrack(Some(name))
            | Event::MayThrow(Some(name))
            | Event::MayEndThread(Some(name)) = &mut step.event
            {
                restore(name);
            }
        }
    }
    for layout in &mut report.layouts {
        layout.is_local_copy = originals.contains_key(&layout.coroutine);
        restore(&mut layout.coroutine);
        places.extend(&mut layout.suspends);
        for field in &mut layout.fields {
            if let FieldKind::Child(name) = &mut field.kind {
                restore(name);
            }
        }
    }
    for (function, _) in places.into_iter().flat_map(|place| &mut place.frames) {
        restore(function);
    }
}
