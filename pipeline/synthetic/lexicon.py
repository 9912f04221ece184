"""The grammar's words, with the forms that agreement needs."""

from typing import NamedTuple


class Noun(NamedTuple):
    english: str
    english_plural: str
    gender: str  # m, f or n
    german: str
    german_plural: str


class Verb(NamedTuple):
    english: str
    english_singular: str
    english_participle: str
    german: str
    german_singular: str
    german_participle: str


def _entries(text: str) -> list[list[str]]:
    return [entry.split() for entry in text.split(",")]


BEINGS = [Noun(*entry) for entry in _entries("""
    man men m Mann Männer, woman women f Frau Frauen, child children n Kind Kinder, girl girls n Mädchen Mädchen,
    teacher teachers m Lehrer Lehrer, doctor doctors m Arzt Ärzte, baker bakers m Bäcker Bäcker,
    father fathers m Vater Väter, mother mothers f Mutter Mütter, brother brothers m Bruder Brüder,
    sister sisters f Schwester Schwestern, son sons m Sohn Söhne, daughter daughters f Tochter Töchter,
    aunt aunts f Tante Tanten, uncle uncles m Onkel Onkel, friend friends m Freund Freunde, guest guests m Gast Gäste,
    king kings m König Könige, queen queens f Königin Königinnen, painter painters m Maler Maler,
    singer singers m Sänger Sänger, driver drivers m Fahrer Fahrer, gardener gardeners m Gärtner Gärtner,
    waiter waiters m Kellner Kellner, thief thieves m Dieb Diebe, witch witches f Hexe Hexen, dog dogs m Hund Hunde,
    cat cats f Katze Katzen, horse horses n Pferd Pferde, bird birds m Vogel Vögel, mouse mice f Maus Mäuse,
    cow cows f Kuh Kühe, goat goats f Ziege Ziegen, fox foxes m Fuchs Füchse, wolf wolves m Wolf Wölfe,
    duck ducks f Ente Enten, pig pigs n Schwein Schweine, frog frogs m Frosch Frösche, owl owls f Eule Eulen,
    goose geese f Gans Gänse""")]  # fmt: skip

THINGS = [Noun(*entry) for entry in _entries("""
    book books n Buch Bücher, apple apples m Apfel Äpfel, ball balls m Ball Bälle, letter letters m Brief Briefe,
    key keys m Schlüssel Schlüssel, chair chairs m Stuhl Stühle, table tables m Tisch Tische,
    lamp lamps f Lampe Lampen, bottle bottles f Flasche Flaschen, cup cups f Tasse Tassen, bag bags f Tasche Taschen,
    flower flowers f Blume Blumen, picture pictures n Bild Bilder, knife knives n Messer Messer, egg eggs n Ei Eier,
    hat hats m Hut Hüte, coat coats m Mantel Mäntel, shoe shoes m Schuh Schuhe, shirt shirts n Hemd Hemden,
    dress dresses n Kleid Kleider, ring rings m Ring Ringe, stone stones m Stein Steine, box boxes f Kiste Kisten,
    clock clocks f Uhr Uhren, candle candles f Kerze Kerzen, cake cakes m Kuchen Kuchen, plate plates m Teller Teller,
    spoon spoons m Löffel Löffel, fork forks f Gabel Gabeln, basket baskets m Korb Körbe, boat boats n Boot Boote,
    bicycle bicycles n Fahrrad Fahrräder, mirror mirrors m Spiegel Spiegel, map maps f Karte Karten,
    pear pears f Birne Birnen, coin coins f Münze Münzen, rope ropes n Seil Seile, drum drums f Trommel Trommeln,
    carpet carpets m Teppich Teppiche, pillow pillows n Kissen Kissen, guitar guitars f Gitarre Gitarren,
    doll dolls f Puppe Puppen, bucket buckets m Eimer Eimer, gift gifts n Geschenk Geschenke,
    newspaper newspapers f Zeitung Zeitungen""")]  # fmt: skip

PLACES = [Noun(*entry) for entry in _entries("""
    house houses n Haus Häuser, garden gardens m Garten Gärten, school schools f Schule Schulen,
    church churches f Kirche Kirchen, bridge bridges f Brücke Brücken, tree trees m Baum Bäume,
    tower towers m Turm Türme, castle castles n Schloss Schlösser, village villages n Dorf Dörfer,
    town towns f Stadt Städte, forest forests m Wald Wälder, river rivers m Fluss Flüsse, field fields n Feld Felder,
    mountain mountains m Berg Berge, door doors f Tür Türen, window windows n Fenster Fenster,
    kitchen kitchens f Küche Küchen, market markets m Markt Märkte, barn barns f Scheune Scheunen,
    tent tents n Zelt Zelte, wall walls f Mauer Mauern, mill mills f Mühle Mühlen, fence fences m Zaun Zäune,
    harbour harbours m Hafen Häfen, cave caves f Höhle Höhlen""")]  # fmt: skip

VERBS = [Verb(*entry) for entry in _entries("""
    see sees seen sehen sieht gesehen, find finds found finden findet gefunden, buy buys bought kaufen kauft gekauft,
    sell sells sold verkaufen verkauft verkauft, carry carries carried tragen trägt getragen,
    love loves loved lieben liebt geliebt, hear hears heard hören hört gehört, paint paints painted malen malt gemalt,
    wash washes washed waschen wäscht gewaschen, take takes taken nehmen nimmt genommen,
    bring brings brought bringen bringt gebracht, hold holds held halten hält gehalten,
    need needs needed brauchen braucht gebraucht, lose loses lost verlieren verliert verloren,
    forget forgets forgotten vergessen vergisst vergessen, hide hides hidden verstecken versteckt versteckt,
    steal steals stolen stehlen stiehlt gestohlen, throw throws thrown werfen wirft geworfen,
    catch catches caught fangen fängt gefangen, pull pulls pulled ziehen zieht gezogen,
    push pushes pushed schieben schiebt geschoben, count counts counted zählen zählt gezählt,
    draw draws drawn zeichnen zeichnet gezeichnet, describe describes described beschreiben beschreibt beschrieben,
    admire admires admired bewundern bewundert bewundert, touch touches touched berühren berührt berührt,
    fetch fetches fetched holen holt geholt, lift lifts lifted heben hebt gehoben,
    notice notices noticed bemerken bemerkt bemerkt, praise praises praised loben lobt gelobt""")]  # fmt: skip

ADJECTIVES = _entries("""
    small klein, big groß, old alt, young jung, new neu, red rot, green grün, blue blau, yellow gelb, black schwarz,
    white weiß, brown braun, grey grau, beautiful schön, ugly hässlich, clean sauber, dirty schmutzig, heavy schwer,
    quiet ruhig, loud laut, fast schnell, slow langsam, clever klug, sad traurig, happy glücklich, rich reich,
    poor arm, strong stark, weak schwach, cold kalt, warm warm, wet nass, dry trocken, famous berühmt,
    strange seltsam, wild wild, long lang, round rund, good gut, bad schlecht""")
ADVERBS = _entries(
    "today heute, now jetzt, sometimes manchmal, perhaps vielleicht, here hier, luckily glücklicherweise"
)
PREPOSITIONS = _entries("in in, behind hinter, beside neben, under unter, above über")
CONJUNCTIONS = _entries("because weil, although obwohl, while während, if wenn, before bevor")
MODALS = _entries("can kann können, must muss müssen, should sollte sollten, will wird werden")
NUMBERS = _entries("two zwei, three drei, four vier, five fünf, six sechs, seven sieben")
