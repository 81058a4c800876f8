//! Which methods run at an address of compiled Java code. HotSpot calls such code an `nmethod`.

use super::layout::{Layout, compressed_number};
use super::method::Method;
use crate::stack::frame::Frame;

const MAX_PLACES_BYTES: u64 = 1 << 20;
const MAX_INLINED: usize = 32;

/// The parts of the description of its code.
struct Tables {
    /// `PcDesc`s, in order: an offset in the code, and where the scope of the code before it is described.
    places: std::ops::Range<u64>,
    /// Each has its caller's scope, the index of its method, and its bytecode's index plus one.
    scopes: u64,
    methods: u64,
}

/// Innermost first. All but the last were inlined.
pub fn frames(layout: &Layout, nmethod: u64, offset: u64) -> Vec<Frame> {
    let only_outermost = || {
        let method = layout.pointer(nmethod, "nmethod::_method|CompiledMethod::_method")?;
        Some(vec![Method::at(layout, method)?.frame(None)?])
    };
    with_inlined(layout, nmethod, offset).or_else(only_outermost).unwrap_or_default()
}

fn with_inlined(layout: &Layout, nmethod: u64, offset: u64) -> Option<Vec<Frame>> {
    let (tables, version) = (Tables::of(layout, nmethod)?, layout.version()?);
    let (mut scope, mut frames) = (tables.scope_at(layout, offset)?, Vec::new());
    while scope != 0 && frames.len() < MAX_INLINED {
        let mut bytes = layout.process.bytes(tables.scopes.wrapping_add(scope), 16).into_iter();
        let [caller, method, bytecode] = [(); 3].map(|()| compressed_number(&mut bytes, version).map(u64::from));
        let method = layout.process.word(tables.methods.wrapping_add(8 * method?.checked_sub(1)?))?;
        frames.push(Method::at(layout, method)?.frame(Some(bytecode?.saturating_sub(1)))?);
        scope = caller?;
    }
    Some(frames)
}

impl Tables {
    fn of(layout: &Layout, nmethod: u64) -> Option<Tables> {
        let after =
            |start: u64, field: &str, length: usize| Some(start.wrapping_add(layout.number(nmethod, field, length)?));
        // From Java 23 on, the tables are kept apart from the code.
        if let Some(data) = layout.pointer(nmethod, "nmethod::_immutable_data") {
            let scopes = after(data, "nmethod::_scopes_data_offset", 4)?;
            let methods = match layout.pointer(nmethod, "CodeBlob::_mutable_data") {
                Some(data) => after(data, "CodeBlob::_relocation_size", 4)?,
                None => after(after(nmethod, "CodeBlob::_data_offset", 4)?, "nmethod::_metadata_offset", 2)?,
            };
            return Some(Tables { places: after(data, "nmethod::_scopes_pcs_offset", 4)?..scopes, scopes, methods });
        }
        let within = |field: &str| after(nmethod, field, 4);
        Some(Tables {
            places: within("nmethod::_scopes_pcs_offset")?..within("nmethod::_dependencies_offset")?,
            scopes: (layout.pointer(nmethod, "CompiledMethod::_scopes_data_begin"))
                .or_else(|| within("nmethod::_scopes_data_offset"))?,
            methods: within("nmethod::_metadata_offset")?,
        })
    }

    /// HotSpot describes only calls and safepoints. Other code is given the next of those, or else the last.
    fn scope_at(&self, layout: &Layout, offset: u64) -> Option<u64> {
        let length = self.places.end.checked_sub(self.places.start)?.min(MAX_PLACES_BYTES);
        let bytes = layout.process.bytes(self.places.start, length as usize);
        let (offset_at, scope_at) =
            (layout.address(0, "PcDesc::_pc_offset")?, layout.address(0, "PcDesc::_scope_decode_offset")?);
        let number =
            |place: &[u8], at: u64| Some(u64::from(u32::from_le_bytes(*place.get(at as usize..)?.first_chunk()?)));
        let places = bytes.chunks_exact(layout.size("PcDesc").filter(|size| *size > 0)? as usize);
        let places = places.filter_map(|place| Some((number(place, offset_at)?, number(place, scope_at)?)));
        let described = Vec::from_iter(places.filter(|(_, scope)| *scope != 0));
        described.iter().find(|(end, _)| *end > offset).or(described.last()).map(|(_, scope)| *scope)
    }
}
