// Keeps the page live: fetches it again, and swaps its content unless text is being selected.
async function refresh() {
    const main = document.querySelector("main");
    try {
        if (!document.hidden && getSelection().isCollapsed) {
            const response = await fetch(location.origin + location.pathname);
            const next = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
            if (!next.isEqualNode(main)) {
                const scrolled = [...main.querySelectorAll(".scroll")].map(e => [e.id, e.scrollLeft, e.scrollTop]);
                main.replaceWith(next);
                for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
            }
            document.getElementById("offline").hidden = true;
        }
    } catch {
        document.getElementById("offline").hidden = false;
    }
    setTimeout(refresh, document.querySelector("main").dataset.every);
}
setTimeout(refresh, document.querySelector("main").dataset.every);
