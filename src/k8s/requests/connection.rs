//! Typed requests to the API server, each with a deadline.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures::TryStreamExt;
use http::Request;
use kube::api::ListParams;
use kube::client::Body;
use kube::core::ApiResource;
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use super::lists::{self, LIST_SILENCE, Piece};
use super::slim::Slim;
use super::transport::{Transport, add_query, within};
use crate::api::spec::{ClusterCpuReaperPolicy, CpuReaperPolicy};
use crate::model::policy::PolicyId;
use crate::model::units::ServerTime;
use crate::objects::meta::Meta;
use crate::objects::policy::PolicyObject;
use crate::remediate::{ApiError, REQUEST_TIMEOUT};

/// Makes any text safe as a piece of a path or as a query's value.
pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

pub struct ApiConnection {
    pub(in crate::k8s) transport: Transport,
    /// Tells the server the deadline of each request, so that it does not act after we have given up.
    pub(in crate::k8s) client: Client,
    /// Notified when one watch finds that etcd was restored, so that all list again.
    pub(in crate::k8s) restored: Notify,
}

impl ApiConnection {
    pub async fn infer() -> anyhow::Result<ApiConnection> {
        let config = Config::infer()
            .await
            .context("found no cluster: set KUBECONFIG, or give --from FILE to run without one")?;
        ApiConnection::new(config)
    }

    pub fn new(config: Config) -> anyhow::Result<ApiConnection> {
        Transport::new(config).map(ApiConnection::over)
    }

    pub(in crate::k8s) fn over(transport: Transport) -> ApiConnection {
        let below = transport.clone();
        let service = tower::service_fn(move |mut request: Request<Body>| {
            let transport = below.clone();
            async move {
                add_query(&mut request, &format!("timeout={}s", REQUEST_TIMEOUT.as_secs()))?;
                transport.send(request).await
            }
        });
        ApiConnection {
            client: Client::new(service, transport.default_namespace()),
            transport,
            restored: Notify::new(),
        }
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn server_time(&self) -> Result<ServerTime, ApiError> {
        self.transport.server_time()
    }

    /// Objects of `resource`, read as `T`. With no namespace, this covers all namespaces, or a cluster-scoped resource.
    pub fn slim<T>(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<Slim<T>> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), &escape(namespace), resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    /// Objects of the kind `K`, read as `T`.
    pub fn read_as<K: Resource<DynamicType = ()>, T>(&self, namespace: Option<&str>) -> Api<Slim<T>> {
        self.slim(&ApiResource::erase::<K>(&()), namespace)
    }

    /// The object of the kind `K` that has this name, if there is one, read as `T`.
    pub async fn get<K: Resource<DynamicType = ()>, T: AsRef<Meta> + Clone + Debug + DeserializeOwned>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        Ok(get(&self.read_as::<K, T>(namespace), name).await?.map(|slim| slim.object))
    }

    /// The policies of the same kind and namespace as this one.
    pub fn policies(&self, like: &PolicyId) -> Api<Slim<PolicyObject>> {
        match like.is_cluster() {
            true => self.read_as::<ClusterCpuReaperPolicy, _>(None),
            false => self.read_as::<CpuReaperPolicy, _>(Some(&like.namespace)),
        }
    }

    pub fn api<K: Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>>(
        &self,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &escape(namespace))
    }

    /// Hands over the objects of the kind `K` one by one, read as `T`.
    pub async fn list<K: Resource<DynamicType = ()>, T: DeserializeOwned>(
        &self,
        namespace: Option<&str>,
        params: &ListParams,
        mut each: impl FnMut(T),
    ) -> Result<(), ApiError> {
        let path = K::url_path(&(), namespace.map(escape).as_deref());
        let request = kube::core::Request::new(path).list(params).map_err(kube::Error::BuildRequest)?;
        let body = within(LIST_SILENCE, self.transport.send(request.map(Body::from))).await?.into_body();
        let mut pieces = std::pin::pin!(lists::pieces(body));
        while let Some(Piece::Item(item)) = pieces.try_next().await? {
            each(serde_json::from_slice(&item).map_err(ApiError::unreadable)?);
        }
        Ok(())
    }

    /// The body of any path, such as an agent's.
    pub async fn open(&self, path: &str, limit: Duration) -> Result<Body, ApiError> {
        self.transport.get(path, limit).await
    }

    pub async fn fetch<T: DeserializeOwned>(&self, path: &str, limit: Duration) -> Result<T, ApiError> {
        let whole = async { Ok::<Bytes, ApiError>(self.open(path, limit).await?.collect_bytes().await?) };
        serde_json::from_slice(&within(limit, whole).await?).map_err(ApiError::unreadable)
    }
}

/// Runs one of kube's requests, which have no deadline of their own.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    within(REQUEST_TIMEOUT, request).await
}

/// `None` if there is no object of this name.
pub async fn get<K: Clone + DeserializeOwned + Debug>(api: &Api<K>, name: &str) -> Result<Option<K>, ApiError> {
    match call(api.get(name)).await {
        Err(failure) if failure.is(404) => Ok(None),
        result => result.map(Some),
    }
}
