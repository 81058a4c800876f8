//! A Java method's name, and the line of one of its bytecodes.

use super::layout::{Layout, compressed_number};
use crate::go::unzigzag;
use crate::stack::frame::Frame;

const RUNTIME_PACKAGES: &str = "java/ javax/ jdk/ sun/ com/sun/ kotlin/ scala/";
/// A class does not say which jar it came from, so a dependency is known only by its package.
const COMMON_DEPENDENCIES: &str = "akka/ ch/qos/ com/amazonaws/ com/fasterxml/ com/google/ com/mysql/ com/rabbitmq/ com/zaxxer/ \
    io/grpc/ io/micrometer/ io/netty/ io/opentelemetry/ io/quarkus/ io/undertow/ io/vertx/ jakarta/ kotlinx/ okhttp3/ org/apache/ \
    org/eclipse/ org/glassfish/ org/hibernate/ org/jboss/ org/postgresql/ org/slf4j/ org/springframework/ org/yaml/ reactor/ \
    software/amazon/";
const MAX_NAME_BYTES: u64 = 512;
const MAX_LINE_TABLE_BYTES: usize = 16 << 10;
const HAS_LINE_TABLE: u64 = 1;
/// In a table of lines, this says that two full numbers follow. Any other byte holds two small ones, and 0 ends it.
const LONG_ENTRY: u8 = 0xff;

pub struct Method<'a> {
    layout: &'a Layout<'a>,
    /// Of its `ConstMethod`, which its bytecodes and then its table of lines follow.
    address: u64,
    pub code: std::ops::Range<u64>,
}

impl<'a> Method<'a> {
    pub fn at(layout: &'a Layout, method: u64) -> Option<Method<'a>> {
        let address = layout.pointer(method, "Method::_constMethod")?;
        let start = address.checked_add(layout.size("ConstMethod")?)?;
        Some(Method {
            layout,
            address,
            code: start..start.checked_add(layout.number(address, "ConstMethod::_code_size", 2)?)?,
        })
    }

    pub fn frame(&self, bytecode: Option<u64>) -> Option<Frame> {
        let layout = self.layout;
        let pool = layout.pointer(self.address, "ConstMethod::_constants")?;
        let constant = |index: u64| {
            self.symbol(layout.process.word(pool.wrapping_add(layout.size("ConstantPool")?).wrapping_add(8 * index))?)
        };
        let holder = layout.pointer(pool, "ConstantPool::_pool_holder")?;
        let class = self.symbol(layout.pointer(holder, "Klass::_name")?)?;
        let name = constant(layout.number(self.address, "ConstMethod::_name_index", 2)?)?;
        let file = (layout.number(pool, "ConstantPool::_source_file_name_index", 2))
            .or_else(|| layout.number(holder, "InstanceKlass::_source_file_name_index", 2))
            .filter(|index| *index > 0)
            .and_then(constant);
        let is_in = |packages: &str| packages.split(' ').any(|package| class.starts_with(package));
        let is_of_runtime = is_in(RUNTIME_PACKAGES) || class.contains("$$Lambda");
        let function = format!("{}.{name}", class.replace('/', "."));
        let line = bytecode.and_then(|bytecode| self.line(bytecode));
        Some(
            Frame::new(&function, &file.unwrap_or_default(), line)
                .of_dependency_if(is_in(COMMON_DEPENDENCIES))
                .of_runtime_if(is_of_runtime),
        )
    }

    /// Java 8 uses the pointer's lowest bit as a flag.
    fn symbol(&self, pointer: u64) -> Option<String> {
        let (layout, symbol) = (self.layout, pointer & !1);
        let length = layout.number(symbol, "Symbol::_length", 2)?.min(MAX_NAME_BYTES);
        let bytes = layout.process.bytes(layout.address(symbol, "Symbol::_body")?, length as usize);
        String::from_utf8(bytes).ok().filter(|name| !name.is_empty())
    }

    /// The line of the entry that begins nearest before the bytecode.
    fn line(&self, bytecode: u64) -> Option<u32> {
        let flags = self.layout.number(self.address, "ConstMethod::_flags|ConstMethod::_flags._flags", 2)?;
        let version = self.layout.version().filter(|_| flags & HAS_LINE_TABLE != 0)?;
        let mut bytes = self.layout.process.bytes(self.code.end, MAX_LINE_TABLE_BYTES).into_iter();
        let (mut start, mut line) = (0i32, 0i32);
        let entries = std::iter::from_fn(|| {
            let (further, lines) = match bytes.next().filter(|byte| *byte != 0)? {
                LONG_ENTRY => {
                    let mut signed = || compressed_number(&mut bytes, version).map(unzigzag);
                    (signed()?, signed()?)
                }
                byte => (i32::from(byte >> 3), i32::from(byte & 7)),
            };
            (start, line) = (start.wrapping_add(further), line.wrapping_add(lines));
            Some((start, line))
        });
        entries.filter(|(start, _)| i64::from(*start) <= bytecode as i64).max()?.1.try_into().ok()
    }
}
