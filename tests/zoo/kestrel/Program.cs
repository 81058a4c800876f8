// ASP.NET Core's own server. /loop never returns, and /lock does so while it holds what every request needs.
var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
var app = builder.Build();
var (page, gate) = (new byte[2000], new object());
app.Run(context =>
{
    var path = context.Request.Path.Value;
    lock (gate)
    {
        while (path == "/lock") Thread.Yield();
    }
    for (long round = 0; round < (path == "/heavy" ? 40_000_000 : 10_000) || path == "/loop"; round++) Volatile.Read(ref round);
    context.Response.ContentLength = page.Length;
    return context.Response.Body.WriteAsync(page).AsTask();
});
app.Run("http://0.0.0.0:8080");
