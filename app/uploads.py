"""Uploaded files, kept while the visitor looks at other views."""

import streamlit as st

from goodput.files.text import Upload

from . import markup, session

MAX_UPLOAD_MB = 200


def taken(key: str) -> list[Upload]:
    """What the uploader with this key holds."""
    held = st.session_state.get(key) or []
    files = held if isinstance(held, list) else [held]
    return [Upload(file.name, file.getvalue()) for file in files]


def kept(label: str, key: str, limit_mb: int, several: bool = False) -> list[Upload]:
    """An uploader and its files. Streamlit empties one that leaves the page, so we keep them."""
    uploads = session.current().uploads
    st.file_uploader(
        label,
        key=key,
        accept_multiple_files=several,
        max_upload_size=limit_mb,
        on_change=lambda: uploads.update({key: taken(key)}),
    )
    files = uploads.get(key, [])
    if files and not st.session_state.get(key):
        with st.container(horizontal=True, vertical_alignment="center"):
            markup.note(f"Using {', '.join(file.name for file in files)}")
            st.button("Remove", key=f"{key}-remove", on_click=lambda: uploads.update({key: []}))
    return files
