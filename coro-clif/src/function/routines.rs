//! Expands the markers of routines, and any marker that catches what it throws.

use coro_ir::builder::{Join, Step};
use coro_ir::routine::{Payload, RoutineType};
use coro_ir::{Edge, Protocol, Type, Value, Values};
use cranelift_codegen::ir;

use super::Translator;
use crate::marker::{Marker, MarkerCall};
use crate::types::Refusal;

impl Translator<'_, '_> {
    fn own_type(&self) -> Option<RoutineType> {
        let Some(Protocol::Routine(ty)) = self.protocol() else { return None };
        Some((*ty).clone())
    }

    /// Gives each value the type of its member, where only `i64` and `ptr` differ. The builder refuses any other mismatch.
    pub(super) fn as_members(
        &mut self,
        values: &[Value],
        ty: &RoutineType,
        payload: Payload,
    ) -> Values {
        let types = ty
            .members(payload)
            .iter()
            .map(|member| member.ty())
            .chain(std::iter::repeat(Type::I64));
        values.iter().zip(types).map(|(&value, ty)| self.convert(value, ty)).collect()
    }

    /// Its results are the marker's own, then the error, and last whether there is one.
    pub(super) fn try_marker(&mut self, call: &MarkerCall, inst: ir::Inst) -> Refusal<Values> {
        // A loop throws its generator's error on. Any other error is one that the routine itself could end with.
        let stated = call.routine_type()?;
        let passes_error_on = |ty: &RoutineType| {
            call.marker == Marker::NextValues && !ty.members(Payload::Error).is_empty()
        };
        let thrower = stated.clone().filter(passes_error_on).or_else(|| self.own_type()).or(stated);
        let Some(ty) = thrower.filter(|_| call.marker.can_throw()) else {
            return Err(format!(
                "`%{}` throws nothing here that could be caught",
                call.marker.name()
            ));
        };
        let body = &mut self.builder.body;
        let (handler, join) = (body.add_block(), body.add_block());
        let members = ty.members(Payload::Error);
        let error: Values = members.iter().map(|it| body.add_param(handler, it.ty())).collect();
        self.builder.begin_try(handler);
        let own = self.expand(call, inst, error.len() + 1)?;
        self.builder.end_try();

        let builder = &mut self.builder;
        let types: Vec<Type> =
            own.iter().chain(&error).map(|&it| builder.body.ty(it)).chain([Type::I8]).collect();
        let zeros: Values = types.iter().map(|&ty| builder.zero(ty)).collect();
        builder.jump(join, &[&own[..], &zeros[own.len()..]].concat());
        builder.switch_to(handler);
        let yes = builder.body.int(Type::I8, 1);
        builder.jump(join, &[&zeros[..own.len()], &error[..], &[yes]].concat());
        builder.switch_to(join);
        Ok(types.into_iter().map(|ty| builder.body.add_param(join, ty)).collect())
    }

    /// For the markers that speak of the routine that they stand in.
    pub(super) fn inside_routine(&mut self, marker: Marker, args: &[Value]) -> Refusal<Values> {
        let Some(ty) = self.own_type().filter(|_| self.is_open) else {
            return Err(format!("`%{}` can stand only in a routine", marker.name()));
        };
        Ok(match marker {
            Marker::Yield => {
                let item = self.as_members(args, &ty, Payload::Item);
                self.builder.yield_values(&mut self.importer.module, &item)
            }
            Marker::Throw => {
                let error = self.as_members(args, &ty, Payload::Error);
                self.builder.raise("throw", &error);
                // The rest of the block is never run.
                let rest = self.builder.body.add_block();
                self.builder.switch_to(rest);
                Values::new()
            }
            _ => {
                let join = if marker == Marker::Join { Join::All } else { Join::First };
                let array = [self.convert(args[0], Type::Ptr), self.plain(args[1])];
                let reason = self.as_members(&args[2..], &ty, Payload::Error);
                let position = self.builder.join(&mut self.importer.module, join, array, &reason);
                (join == Join::First).then_some(position).into_iter().collect()
            }
        })
    }

    /// For the markers that take the handle of a routine of this type.
    pub(super) fn use_routine(
        &mut self,
        marker: Marker,
        ty: &RoutineType,
        args: &[Value],
    ) -> Values {
        let handle = self.convert(args[0], Type::Ptr);
        let passes_error = matches!(marker, Marker::ThrowInto | Marker::Close);
        let passed = self.as_members(
            &args[1..],
            ty,
            if passes_error { Payload::Error } else { Payload::Sent },
        );
        let (builder, module) = (&mut self.builder, &mut self.importer.module);
        let step = match marker {
            Marker::Send => Step::Send(&passed),
            Marker::ThrowInto => Step::Throw(&passed),
            Marker::Close => Step::Close(&passed),
            Marker::Poll => Step::Poll,
            Marker::ItemValues => return builder.outcome_values(module, handle, ty, Payload::Item),
            Marker::Result => return builder.outcome_values(module, handle, ty, Payload::Result),
            Marker::Error => return builder.outcome_values(module, handle, ty, Payload::Error),
            Marker::Delegate => return builder.delegate_owned(module, handle, ty),
            Marker::DelegateShared => {
                let (outcome, mut values) = builder.delegate_shared(module, handle, ty, &passed);
                values.insert(0, outcome);
                return values;
            }
            _ => {
                let advance = |this: &mut Self, done: Edge| {
                    this.builder.advance_routine(&mut this.importer.module, handle, ty, done)
                };
                return Values::from_slice(&[self.has_item(advance)]);
            }
        };
        Values::from_slice(&[builder.step_routine(module, handle, ty, step)])
    }
}
