"""A loop in .NET, with and without the list of its compiled methods."""

from case import Case

from testbed.zoo.programs import DOTNET

FILES = {
    "Shop.cs": """
class Shop {
    static volatile int left = 1;
    static void Drain() {
        System.Console.WriteLine("looping");
        while (left > 0) left = 1; // HERE
    }
    static void Main() { Drain(); }
}
""",
    "shop.csproj": """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<OutputType>Exe</OutputType><TargetFramework>net8.0</TargetFramework><UseAppHost>false</UseAppHost>
</PropertyGroup></Project>""",
}
COMMAND = f"DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 {DOTNET}/lib/dotnet/dotnet"
BUILD = f"{COMMAND} build --source . --disable-build-servers -c Release -o out"
CASES = {
    "dotnet": Case(
        FILES, f"env DOTNET_PerfMapEnabled=3 {COMMAND} out/shop.dll", "Shop.Drain", BUILD, may_lack_line=True
    ),
    "dotnet-without-its-list": Case(FILES, f"env {COMMAND} out/shop.dll", "", BUILD, cause="DOTNET_PerfMapEnabled=1"),
}
