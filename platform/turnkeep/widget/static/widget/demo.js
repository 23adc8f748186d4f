document.getElementById("open").addEventListener("click", () => window.Turnkeep?.open());
