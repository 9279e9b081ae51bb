"""Words that name a column far more often than they are all of a cell of data."""

from __future__ import annotations

import re
import unicodedata

_ENGLISH = """
    abbreviation account action activity address agency alias answer area article assignee attribute
    author body borough branch brand business campaign capital caption category channel city class
    classification client code col color colour column comment company contact content context
    continent country county course currency customer data dataset date day definition department
    desc description destination detail device direction district division document domain email
    employee employer end entity entry error event example facility family feature field file
    filename first firstname flag folder format from full fullname gender genre grade group headline
    host hostname id identifier industry info input institution item job key keyword kind label lang
    language last lastname level link list locale location login manufacturer meaning member message
    method metric middle mode model month municipality name nationality neighborhood neighbourhood
    nickname note number option order organisation organization origin output owner param parameter
    parent part path pattern person phone phrase place platform position postcode prefix priority
    product project prompt property province publisher query question rating reason recipient ref
    reference region remark replacement response result review role route school section sector
    segment sender sentence sentiment service setting severity sex shop site size sku slug source
    species stage start state station status store street sub subcategory subject suffix summary
    supplier surname symbol synonym table tag target task team term text ticker title to token topic
    town translation type unit url user username val value variable vendor version ward website word
    zip zone
"""
_GERMAN = """
    abteilung adresse anrede antwort art artikel bemerkung beschreibung bezeichnung bezirk
    bundesland datum farbe firma frage gemeinde geschlecht gruppe kategorie kommentar kreis kunde
    land lieferant marke nachname nummer ort plz produkt quelle schlussel sprache stadt strasse
    titel typ vorname wert wort
"""
_FRENCH = """
    categorie cle commentaire commune couleur departement entreprise fournisseur groupe intitule
    langue libelle lieu marque mot nom numero pays prenom produit reponse rue sexe societe statut
    texte titre valeur ville
"""
_SPANISH_PORTUGUESE_ITALIAN = """
    apellido categoria cidade citta ciudad clave cliente codice codigo cognome comentario comune
    correo departamento descricao descripcion descrizione direccion empresa estado etiqueta fecha
    grupo idioma marca municipio nombre nome paese pais palabra pregunta prodotto producto produto
    proveedor provincia respuesta sexo texto tipo titulo usuario valor
"""
_NAMES = frozenset(f"{_ENGLISH} {_GERMAN} {_FRENCH} {_SPANISH_PORTUGUESE_ITALIAN}".split())
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]")
_NUMBER_SIGN = re.compile(r"(?i) n[or]\.?$")  # as in `Order No.`, though `No` alone is an answer


def is_usual_name(cell: str) -> bool:
    """Tell whether a cell has only such words, as `Product group` has and `Acme Group` has not."""
    cell = _NUMBER_SIGN.sub("", cell)
    letters = unicodedata.normalize("NFKD", cell.replace("ß", "ss"))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    words = [word.lower() for word in _WORD.findall(plain)]
    return bool(words) and all(word in _NAMES or word.removesuffix("s") in _NAMES for word in words)
