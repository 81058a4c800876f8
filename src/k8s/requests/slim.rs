//! Lets kube's `Api` and watcher give our small structs, which skip most of an object without storing it.

use std::borrow::Cow;

use kube::Resource;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};

use crate::objects::meta::Meta;

#[derive(Clone, Debug)]
pub struct Slim<T> {
    pub object: T,
    /// Only the resource version, from which the watcher resumes.
    meta: ObjectMeta,
}

impl<'de, T: Deserialize<'de> + AsRef<Meta>> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Slim<T>, D::Error> {
        let object = T::deserialize(deserializer)?;
        let resource_version = Some(object.as_ref().resource_version.clone());
        Ok(Slim { object, meta: ObjectMeta { resource_version, ..ObjectMeta::default() } })
    }
}

impl<T> Resource for Slim<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
